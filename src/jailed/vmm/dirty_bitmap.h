/* Which pages of the memory, or blocks of the disk, differ from the base. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A page that is in both has been written since it was zeroed. */
struct marks {
    uint64_t *written, *zeroed;
};

struct dirty_bitmap {
    uint64_t count;
    struct marks recent; /* since the last layer */
    struct marks sealed; /* in any layer */
};

int dirty_bitmap_init(struct dirty_bitmap *dirty, uint64_t count);
/* `marks` is one of its two. */
void dirty_bitmap_note_zeroed(struct dirty_bitmap *dirty, const struct marks *marks, uint64_t first,
                              uint64_t count);
/* What is recent has become a layer. */
void dirty_bitmap_seal(struct dirty_bitmap *dirty);

enum page_fate {
    PAGE_UNCHANGED,
    PAGE_WRITTEN,
    PAGE_ZEROED,
};

/* That of page `first`, and how many pages from there on share it. */
enum page_fate dirty_bitmap_run(const struct dirty_bitmap *dirty, bool is_whole, uint64_t first,
                                uint64_t *ret_count);
