/* All that there is to say of one file, but its contents. */
#pragma once

#include "lib/json.h"

/* `path` is absolute, and a final link is not followed. NULL, with errno, if it is not there. */
json_t *entry_describe(const char *path);

/* Stores an object of strings with the file, as extended attributes. */
int entry_set_metadata(int fd, json_t *metadata);
