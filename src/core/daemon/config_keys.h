/* Every key of the config, with its place, its default and its type. */
#pragma once

#include "lib/config/values.h"

struct key {
    const char *section, *name;
    size_t offset;
    const char *fallback;
    struct value_type type;
    bool needs_restart;
};

/* Sections such as [size.NAME], of which there can be several: an array in the config, and its
 * count. Each member begins with its name. */
struct family {
    const char *prefix;
    const struct key *keys;
    size_t offset, count_offset, member_size, most;
};

/* Each table ends with an empty row. */
extern const struct key config_keys[];
extern const struct family families[];
