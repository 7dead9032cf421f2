/* The cause of a failure in words, on its way to whoever will report it. */
#pragma once

#include <errno.h>

#include "lib/macros.h"

struct failure {
    int error; /* a negative errno */
    char text[512];
};

/* Records the negative errno `error` with its explanation, and returns it. */
int fail(struct failure *failure, int error, const char *format, ...) PRINTF_LIKE(3, 4);

/* The same, with the meaning of `error` after the text. */
int fail_because(struct failure *failure, int error, const char *format, ...) PRINTF_LIKE(3, 4);

/* Puts "PREFIX: " before its text. Returns its error. */
int fail_within(struct failure *failure, const char *prefix);

#define fail_errno(failure, ...) fail_because(failure, -errno, __VA_ARGS__)
