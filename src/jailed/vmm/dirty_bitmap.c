#include "jailed/vmm/dirty_bitmap.h"

#include <errno.h>

#include "jailed/vmm/memory.h"
#include "lib/bitmap.h"

int dirt_init(struct dirt *dirt, uint64_t count) {
    uint64_t words = BITMAP_WORDS(count), *all = map_pages(4 * words * sizeof *all);
    if (!all)
        return -ENOMEM;
    *dirt = (struct dirt){count, {all, all + words}, {all + 2 * words, all + 3 * words}};
    return 0;
}

void dirt_note_zeroed(struct dirt *dirt, const struct marks *marks, uint64_t first,
                      uint64_t count) {
    bitmap_fill(dirt->recent.written, first, count, false);
    bitmap_fill(dirt->sealed.written, first, count, false);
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

void dirt_seal(struct dirt *dirt) {
    move_bits(dirt->sealed.written, dirt->recent.written, dirt->count);
    move_bits(dirt->sealed.zeroed, dirt->recent.zeroed, dirt->count);
}

/* Of one word's pages, those with that fate. */
static uint64_t pages_with(const struct dirt *dirt, bool is_whole, uint64_t word,
                           enum page_fate fate) {
    uint64_t written = dirt->recent.written[word] | (is_whole ? dirt->sealed.written[word] : 0);
    uint64_t zeroed = dirt->recent.zeroed[word] | (is_whole ? dirt->sealed.zeroed[word] : 0);
    return fate == PAGE_WRITTEN ? written : ~written & (fate == PAGE_ZEROED ? zeroed : ~zeroed);
}

enum page_fate dirt_run(const struct dirt *dirt, bool is_whole, uint64_t first,
                        uint64_t *ret_count) {
    enum page_fate fate = PAGE_UNCHANGED;
    uint64_t word = first / 64;
    while (!(pages_with(dirt, is_whole, word, fate) >> first % 64 & 1))
        fate++;

    uint64_t others = ~pages_with(dirt, is_whole, word, fate) >> first % 64 << first % 64;
    while (!others && ++word < BITMAP_WORDS(dirt->count))
        others = ~pages_with(dirt, is_whole, word, fate);
    *ret_count = MIN(others ? 64 * word + __builtin_ctzl(others) : UINT64_MAX, dirt->count) - first;
    return fate;
}
