/* Checks a JSON body against a table of its fields. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

enum field_type {
    FIELD_BOOLEAN,
    FIELD_INTEGER, /* from `least` to `most` */
    FIELD_SECONDS, /* the same, and may have a fraction */
    FIELD_DECIMAL, /* likewise */
    FIELD_STRING,  /* of `least` to `most` bytes, with no NUL */
    FIELD_TEXT,    /* the same, but any character will do */
    FIELD_WORD,    /* a short string, or an integer */
    FIELD_CHOICE,  /* one of `words`, which is what it becomes */
    FIELD_LIST,    /* strings: at least `least` of them, and `most` bytes in all */
    FIELD_MAP,     /* names with strings: `most` bytes in all */
    FIELD_OBJECT,  /* with `members`, if those are given */
    FIELD_ARRAY,
    FIELD_SHOWN, /* in a reply, so that it may be sent back; it is dropped */
};

/* A table ends with a field that has no name. */
struct field {
    const char *name;
    enum field_type type;
    int64_t least, most;
    const struct field *members;
    const char *const *words; /* ends with NULL */
};

/* Removes null members, which count as absent. Fails with -EINVAL, or with -E2BIG for a value that
 * is too long; the text names the field. */
int fields_check(const struct field *fields, json_t *object, struct failure *failure);
/* The same, for an object that lies at `path`. */
int fields_check_at(const struct field *fields, const char *path, json_t *object,
                    struct failure *failure);
