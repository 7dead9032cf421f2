/* A layer: the blocks and pages by which a machine differs from what lies below it.
 *
 * It is a sparse file, which the core writes and VMMs only read. First comes the disk, then the
 * memory, each page at its own offset; then a trailer, and its extents in rising order. A page's
 * number counts from the start of the file, and no extent has both disk and memory.
 *
 * A VMM sends a capture as extents too, each followed by its data, if it has any. An extent of no
 * pages ends it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define LAYER_FORMAT_VERSION 1
#define LAYER_PAGE ((uint64_t)4096)
/* A fork that would add one more starts again with a whole one. */
#define LAYERS_MAX 6

static inline bool page_is_zero(const uint8_t *page) {
    static const uint8_t zeros[LAYER_PAGE];
    return memcmp(page, zeros, sizeof zeros) == 0;
}

enum extent_kind {
    EXTENT_DATA,
    /* These two are for memory alone. */
    EXTENT_ZERO,
    EXTENT_LAZY, /* the pager has it */
};

struct extent {
    uint32_t first, count, kind;
};

struct layer_trailer {
    uint32_t version, extent_count;
};

/* What a VMM sends, along with its userfaultfd, to each core that connects to the pager's socket.
 * A byte in return means that all has arrived. */
struct pager_greeting {
    uint64_t memory_address;
};
