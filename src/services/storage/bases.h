/* Bases in the store. They hold nothing of any tenant's, so all share one chunk store. A base has a
 * manifest for each day on which a snapshot that needs it expires, so it is kept for as long as
 * they are without anyone counting them. Both calls block, and `files` is its disk and its memory.
 */
#pragma once

#include "lib/layer.h"
#include "services/storage/chunk_store.h"

/* To last until `expires`. Gives the manifest's name. */
int base_store(const char *base_id, const struct layer_shape *shape, const int *files,
               uint64_t expires, struct object_name *ret_name, struct failure *failure);
int base_fetch(const char *name, const struct layer_shape *shape, const int *files,
               struct failure *failure);
