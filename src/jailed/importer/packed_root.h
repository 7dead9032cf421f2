/* Between ROOT and the file system that a guest mounts: mayfly/importer_protocol.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/failure.h"

/* As unpack_tar. */
int64_t unpack_squashfs(const char *path, bool is_public, uint64_t most, struct failure *failure);
/* Only one that pack_root has made, so that it takes about its own size. */
int unpack_erofs(const char *path, struct failure *failure);

/* ROOT is kept only if it is wanted. Returns the size, and gives the file's name unless that is
 * NULL. */
int64_t pack_root(bool keeps_tree, const char **ret_name, struct failure *failure);
