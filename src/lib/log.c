#include "lib/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE_MAX_BYTES 1024

static const char *label_of(enum log_level level) {
    return level == LEVEL_ERROR ? "error: " : level == LEVEL_WARNING ? "warning: " : "";
}

void log_message(enum log_level level, const char *format, ...) {
    int saved = errno;
    char line[LINE_MAX_BYTES];

    /* journald reads a line's priority from its first three characters. */
    int start = getenv("JOURNAL_STREAM") ? snprintf(line, sizeof line, "<%d>", level)
                                         : snprintf(line, sizeof line, "%s: %s",
                                                    program_invocation_short_name, label_of(level));
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + start, sizeof line - start, format, arguments);
    va_end(arguments);

    size_t size = strlen(line);
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)line[i] < ' ' || line[i] == '\x7f')
            line[i] = '?';
    line[size] = '\n';
    (void)!TEMP_FAILURE_RETRY(write(STDERR_FILENO, line, size + 1));
    errno = saved;
}

int log_errno(const char *format, ...) {
    int error = errno ? errno : EIO;
    char text[LINE_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_error("%s: %s", text, strerror(error));
    return -error;
}
