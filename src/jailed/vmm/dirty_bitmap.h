/* Which pages of the memory, or blocks of the disk, differ from the base. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A page that is in both has been written since it was zeroed. */
struct marks {
    uint64_t *written, *zeroed;
};

struct dirt {
    uint64_t count;
    struct marks recent; /* since the last layer */
    struct marks sealed; /* in any layer */
};

int dirt_init(struct dirt *dirt, uint64_t count);
/* `marks` is one of its two. */
void dirt_note_zeroed(struct dirt *dirt, const struct marks *marks, uint64_t first, uint64_t count);
/* What is recent has become a layer. */
void dirt_seal(struct dirt *dirt);

enum page_fate {
    PAGE_UNCHANGED,
    PAGE_WRITTEN,
    PAGE_ZEROED,
};

/* That of page `first`, and how many pages from there on share it. */
enum page_fate dirt_run(const struct dirt *dirt, bool is_whole, uint64_t first,
                        uint64_t *ret_count);
