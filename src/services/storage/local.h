/* The store as a folder. */
#pragma once

#include "services/storage/objects.h"

/* Removes what `user` had half written. NULL on failure. */
const struct object_store *local_start(const char *user, struct failure *failure);
