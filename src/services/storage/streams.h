/* A file as chunks that end where its content says, so that an insertion changes few of them. Every
 * call blocks. */
#pragma once

#include "services/storage/manifest.h"

/* How many of the bytes the next chunk takes. With fewer than CHUNK_BYTES_MAX, the stream ends
 * there. The cuts depend on the key, so the sizes of chunks do not give a known file away. */
size_t stream_cut(const struct store_key *key, const uint8_t *data, size_t size);

/* Appends its pieces. */
int stream_store(struct chunk_store *chunk_store, struct manifest *manifest, enum part part, int fd,
                 struct failure *failure);
int stream_fetch(const struct chunk_store *chunk_store, const struct manifest *manifest,
                 enum part part, int fd, struct failure *failure);
