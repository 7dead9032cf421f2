/* Between a snapshot's files and its manifest. Every call blocks. */
#pragma once

#include "lib/layer.h"
#include "lib/message.h"
#include "services/storage/manifest.h"

/* Carries out a "save" request. */
int snapshot_save(struct chunk_store *store, const json_t *request, const struct message_fds *files,
                  struct failure *failure);
/* A lazy one has only the disk's pages, and leaves the memory to a pager. */
int snapshot_fetch_layer(const struct chunk_store *store, const struct manifest *manifest,
                         int layer, bool is_lazy, struct failure *failure);

/* From a manifest's header. */
struct layer_shape layer_shape_in(const json_t *header);
