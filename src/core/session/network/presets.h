/* Presets: names such as @pypi for all the hosts of one service, and where those are reached. */
#pragma once

#include "lib/config/ini_file.h"

#define PRESETS_MAX 64
#define PRESET_MARK '@'

struct preset {
    char name[SECTION_NAME_CAPACITY];
    char *hosts;  /* rules, between spaces or commas */
    char *mirror; /* a host that answers in their names; or empty */
};

/* Each is a name and its hosts. It ends with an empty row. */
extern const char *const standard_presets[][2];

/* Checks them. Gives each one's "hosts", and perhaps its "mirror", by its name. NULL on failure. */
json_t *presets_read(const struct preset *presets, size_t count, struct failure *failure);
/* A new list, with each preset's hosts in its place. NULL on failure. */
json_t *presets_expand(json_t *presets, const json_t *written, struct failure *failure);
/* The preset that has the destination; one with a mirror, if several do. Or NULL. */
const json_t *preset_of(json_t *presets, const char *host, unsigned port);
