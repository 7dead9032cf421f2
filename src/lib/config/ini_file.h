/* INI files, read into a struct by a table of its keys. */
#pragma once

#include <jansson.h>

#include "lib/config/values.h"

/* Of a family's member. inih cuts a section's name at 49 characters. */
#define SECTION_NAME_CAPACITY 41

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
struct schema {
    const struct key *keys;
    const struct family *families;
    bool is_partial; /* other keys are passed over */
};

/* Gives a zeroed struct its defaults. */
void ini_file_init(const struct schema *schema, void *config);
void ini_file_free(const struct schema *schema, void *config);
/* Adds it if it is missing. NULL if there is no room for it. */
void *ini_file_member(void *config, const struct family *family, const char *name);

/* Lays the file over what the struct has. An error names the file, the line and the key. */
int ini_file_read(const struct schema *schema, void *config, const char *path,
                  struct failure *failure);
/* Writes every key, in a form that ini_file_read takes. */
void ini_file_print(const struct schema *schema, const void *config, FILE *file);

/* The keys that differ, with their new values: those that a reload applies, or the others. */
json_t *ini_file_changes(const struct schema *schema, const void *config, const void *fresh,
                         bool reloadable);
/* Takes over what a reload applies. `fresh` gets the old values, to free. */
void ini_file_reload(const struct schema *schema, void *config, void *fresh);
