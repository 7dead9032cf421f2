/* Every key of the config, with its place, its default and its type. */
#pragma once

#include "daemon/config_values.h"

#define SIZE_SECTION "size."

struct key {
    const char *section, *name;
    size_t offset;
    const char *fallback;
    struct value_type type;
    bool needs_restart;
};

/* The first is of a struct config, and the second of a struct size. Both end with no name. */
extern const struct key config_keys[], size_keys[];
