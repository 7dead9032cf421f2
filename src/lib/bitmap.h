#pragma once

#include <stdbool.h>
#include <sys/param.h>

#include "lib/macros.h"

#define BITMAP_WORDS(bits) DIVIDE_UP(bits, 64)

static inline bool bitmap_get(const uint64_t *bitmap, uint64_t bit) {
    return (bitmap[bit / 64] >> (bit % 64)) & 1;
}

static inline void bitmap_set(uint64_t *bitmap, uint64_t bit) {
    bitmap[bit / 64] |= (uint64_t)1 << (bit % 64);
}

static inline void bitmap_fill(uint64_t *bitmap, uint64_t first, uint64_t count, bool value) {
    for (uint64_t bit = first, end = first + count; bit < end;) {
        uint64_t width = MIN(64 - bit % 64, end - bit), mask = UINT64_MAX >> (64 - width)
                                                                                 << bit % 64;
        /* A word that is never written costs no memory. */
        if ((bitmap[bit / 64] & mask) != (value ? mask : 0))
            bitmap[bit / 64] = value ? bitmap[bit / 64] | mask : bitmap[bit / 64] & ~mask;
        bit += width;
    }
}

/* Sets the bit of each `unit` that the `size` bytes at `offset` touch. */
static inline void bitmap_cover(uint64_t *bitmap, uint64_t offset, uint64_t size, uint64_t unit) {
    if (size > 0)
        bitmap_fill(bitmap, offset / unit, (offset + size - 1) / unit - offset / unit + 1, true);
}
