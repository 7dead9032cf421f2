/* One line per message, on standard error. An error is logged once, by whoever handles it. */
#pragma once

#include "lib/macros.h"

/* The values are syslog's. */
enum log_level {
    LEVEL_ERROR = 3,
    LEVEL_WARNING = 4,
    LEVEL_INFO = 6,
};

/* Control characters become '?', so that text from a caller or a guest cannot forge a line. */
void log_message(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

/* Logs an error followed by the meaning of errno, and returns errno negated. */
int log_errno(const char *format, ...) PRINTF_LIKE(1, 2);

#define log_error(...) log_message(LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_message(LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LEVEL_INFO, __VA_ARGS__)
