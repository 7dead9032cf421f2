/* The master keys, from the file that the settings name, or else from one in the state folder. */
#pragma once

#include <sys/stat.h>

#include "lib/digest.h"
#include "lib/failure.h"

#define MASTER_KEYS_MAX 16

struct master_keys {
    struct digest keys[MASTER_KEYS_MAX]; /* the first is the current one */
    size_t count;
    struct stat file; /* as it was read */
};

/* Makes the file in the state folder if it is missing, and leaves it to this user alone. */
int master_keys_make_own(struct failure *failure);
/* An empty path stands for that file. One that only root can read is taken as it was adopted, if it
 * has not changed since. */
int master_keys_read(const char *path, struct master_keys *ret_keys, struct failure *failure);

/* Both copy them, and may be called from any thread. */
void master_keys_adopt(const struct master_keys *keys);
void master_keys_get(struct master_keys *ret_keys);
