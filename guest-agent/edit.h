/* The agent's own changes to the guest's files. */
#pragma once

#include <sys/types.h>

#include "lib/failure.h"

#define EDITED_BYTES_MAX (4 * MIB)

/* Makes its parents too. A file that is there keeps its mode. */
int edit_store(const char *path, const char *data, size_t size, mode_t mode,
               struct failure *failure);
