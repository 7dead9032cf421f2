/* A manifest: what a snapshot is, and the chunks that make it up. It is stored last, so a snapshot
 * is there whole or not at all. Every call blocks. */
#pragma once

#include <jansson.h>

#include "services/storage/chunk_store.h"

#define SPAN_PAGES 64
#define SPAN_BYTES (SPAN_PAGES * 4 * KIB)

struct piece {
    uint32_t part, size;
    uint64_t offset;
    uint64_t pages, zeros; /* a bit for each page that has data, and for each that has none now */
    struct digest chunk;   /* unless the size is zero */
};

struct manifest {
    json_t *header;
    struct buffer pieces; /* in order of part and offset */
};

static inline size_t manifest_count(const struct manifest *manifest) {
    return manifest->pieces.size / sizeof(struct piece);
}

static inline struct piece *manifest_piece(const struct manifest *manifest, size_t index) {
    return manifest->pieces.data ? (struct piece *)manifest->pieces.data + index : NULL;
}

/* What it counts against a quota: more than its size, since each collection reads it. */
static inline uint64_t manifest_cost(const struct manifest *manifest) {
    return 64 * KIB + manifest->pieces.size;
}

/* The index of the first piece that is not before this place. */
size_t manifest_seek(const struct manifest *manifest, enum part part, uint64_t offset);

int manifest_put(const struct chunk_store *chunk_store, const char *folder, const char *name,
                 const struct manifest *manifest, struct failure *failure);
int manifest_get(const struct chunk_store *chunk_store, const char *folder, const char *name,
                 struct manifest *manifest, struct failure *failure);
void manifest_free(struct manifest *manifest);
#define AUTO_MANIFEST __attribute__((cleanup(manifest_free)))
