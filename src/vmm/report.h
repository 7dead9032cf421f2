/* The VMM's voice: reports to the core on the control connection. It has no log of its own. */
#pragma once

#include <stdnoreturn.h>

#include "base/macros.h"

/* Where reports go from now on; -1 while no core is connected. */
void report_to(int connection);
void report_done(void);

/* Tells the core why, and exits. A VMM serves one guest, so it has nothing to recover for. */
noreturn void stop(const char *format, ...) PRINTF_LIKE(1, 2);

/* Stops if `result` is a negative errno. */
int must(int result, const char *what);
/* Stops if `result` is -1, with errno as the cause. */
int must_call(int result, const char *what);

#define MUST_IOCTL(fd, request, argument) must_call(ioctl(fd, request, argument), #request)
