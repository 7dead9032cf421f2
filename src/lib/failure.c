#include "lib/failure.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Leaves room for the longest meaning of an errno. */
#define CAUSE_MAX 64

int fail(struct failure *failure, int error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->text, sizeof failure->text, format, arguments);
    va_end(arguments);
    return failure->error = error < 0 ? error : -EIO;
}

int fail_because(struct failure *failure, int error, const char *format, ...) {
    char text[sizeof failure->text - CAUSE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return fail(failure, error, "%s: %s", text, strerrordesc_np(-error) ?: "Unknown error");
}

int fail_within(struct failure *failure, const char *prefix) {
    const struct failure cause = *failure;
    return fail(failure, cause.error, "%s: %.400s", prefix, cause.text);
}
