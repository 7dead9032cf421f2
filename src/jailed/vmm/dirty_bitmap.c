#include "jailed/vmm/dirty_bitmap.h"

#include <errno.h>

#include "jailed/vmm/pages.h"
#include "lib/bitmap.h"

int dirty_bitmap_init(struct dirty_bitmap *dirty, uint64_t count) {
    uint64_t words = BITMAP_WORDS(count), *all = map_pages(4 * words * sizeof *all);
    if (!all)
        return -ENOMEM;
    *dirty = (struct dirty_bitmap){count, {all, all + words}, {all + 2 * words, all + 3 * words}};
    return 0;
}

void dirty_bitmap_note_zeroed(struct dirty_bitmap *dirty, const struct marks *marks, uint64_t first,
                              uint64_t count) {
    bitmap_fill(dirty->recent.written, first, count, false);
    bitmap_fill(dirty->sealed.written, first, count, false);
    bitmap_fill(marks->zeroed, first, count, true);
}

static void move_bits(uint64_t *to, uint64_t *from, uint64_t count) {
    for (uint64_t word = 0; word < BITMAP_WORDS(count); word++) {
        if (from[word]) {
            to[word] |= from[word];
            from[word] = 0;
        }
    }
}

void dirty_bitmap_seal(struct dirty_bitmap *dirty) {
    move_bits(dirty->sealed.written, dirty->recent.written, dirty->count);
    move_bits(dirty->sealed.zeroed, dirty->recent.zeroed, dirty->count);
}

/* Of one word's pages, those with that fate. */
static uint64_t pages_with(const struct dirty_bitmap *dirty, bool is_whole, uint64_t word,
                           enum page_fate fate) {
    uint64_t written = dirty->recent.written[word] | (is_whole ? dirty->sealed.written[word] : 0);
    uint64_t zeroed = dirty->recent.zeroed[word] | (is_whole ? dirty->sealed.zeroed[word] : 0);
    return fate == PAGE_WRITTEN ? written : ~written & (fate == PAGE_ZEROED ? zeroed : ~zeroed);
}

enum page_fate dirty_bitmap_run(const struct dirty_bitmap *dirty, bool is_whole, uint64_t first,
                                uint64_t *ret_count) {
    enum page_fate fate = PAGE_UNCHANGED;
    uint64_t word = first / 64;
    while (!(pages_with(dirty, is_whole, word, fate) >> first % 64 & 1))
        fate++;

    uint64_t others = ~pages_with(dirty, is_whole, word, fate) >> first % 64 << first % 64;
    while (!others && ++word < BITMAP_WORDS(dirty->count))
        others = ~pages_with(dirty, is_whole, word, fate);
    *ret_count =
        MIN(others ? 64 * word + __builtin_ctzl(others) : UINT64_MAX, dirty->count) - first;
    return fate;
}
