/* A disk or a memory as spans of 64 pages, of which only those that differ from the base are
 * stored. Every call blocks. */
#pragma once

#include "services/storage/manifest.h"

/* Where a part lies in a file. */
struct region {
    enum part part;
    int fd;
    uint64_t start, size;
    int base; /* a file with what lies below, from its start; or -1 for zeros */
};

/* Appends the pieces for those of the extents that lie in the region. They count from the start of
 * the file, in rising order. */
int spans_store(struct chunk_store *chunk_store, struct manifest *manifest,
                const struct region *region, const struct buffer *extents, struct failure *failure);
/* Writes the pages that have data. */
int spans_fetch(const struct chunk_store *chunk_store, const struct manifest *manifest,
                const struct region *region, struct failure *failure);

/* Appends the extents that a layer needs for the part. Lazy ones are whole spans. */
void spans_list_extents(const struct manifest *manifest, const struct region *region, bool is_lazy,
                        struct buffer *extents);

/* The whole span, with the base's pages where it has none of its own. */
int span_assemble(const struct chunk_store *chunk_store, const struct piece *piece, int base,
                  uint8_t span[static SPAN_BYTES], struct failure *failure);
