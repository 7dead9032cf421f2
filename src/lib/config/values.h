/* The kinds of value that a config key can have. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>

#include "lib/failure.h"

enum value_kind {
    VALUE_TEXT,    /* char * */
    VALUE_NAME,    /* char *: lower-case letters, digits and hyphens, at most `most` of them */
    VALUE_PATH,    /* char *: absolute */
    VALUE_FILE,    /* char *: the same, or empty */
    VALUE_ADDRESS, /* char *: ADDRESS:PORT */
    VALUE_CHOICE,  /* char *: one of `words` */
    VALUE_NUMBER,  /* uint64_t, from `least` to `most` */
    VALUE_BYTES,   /* the same, in whole MiB, written with a unit */
    VALUE_DECIMAL, /* double, from `least` to `most` */
    VALUE_SET,     /* uint64_t: a bit for each of `words` that is listed */
    VALUE_SWITCH,  /* bool */
};

struct value_type {
    enum value_kind kind;
    uint64_t least, most;
    const char *const *words; /* ends with NULL */
};

/* Replaces the value at `place`. A failure says what was expected. */
int value_parse(const struct value_type *type, const char *text, void *place,
                struct failure *failure);
void value_print(const struct value_type *type, const void *place, FILE *file);
size_t value_size(const struct value_type *type);
void value_free(const struct value_type *type, void *place);

/* IPV4:PORT, [IPV6]:PORT or localhost:PORT. Returns the address's size, or zero. */
socklen_t parse_address(const char *text, struct sockaddr_storage *ret_address);
