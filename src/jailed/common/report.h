/* A VMM's or a keeper's voice: reports to the core on the control connection. Neither has a log. */
#pragma once

#include <stdbool.h>
#include <stdnoreturn.h>

#include "lib/macros.h"

/* Where reports go from now on; -1 while no core is connected. */
void report_to(int connection);
void report_done(void);
void report_memory(bool is_short);

/* Tells the core why, and exits. It serves one guest, so it has nothing to recover for. */
noreturn void stop(const char *format, ...) PRINTF_LIKE(1, 2);
noreturn void stop_for_quota(const char *why);
noreturn void stop_as_incompatible(const char *why);

/* Stops if `result` is a negative errno. */
int must(int result, const char *what);
/* Stops if `result` is -1, with errno as the cause. */
int must_call(int result, const char *what);

#define MUST_IOCTL(fd, request, argument) must_call(ioctl(fd, request, argument), #request)
