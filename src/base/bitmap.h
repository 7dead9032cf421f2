#pragma once

#include <stdbool.h>

#include "base/macros.h"

#define BITMAP_WORDS(bits) DIVIDE_UP(bits, 64)

static inline bool bitmap_get(const uint64_t *bitmap, uint64_t bit) {
    return (bitmap[bit / 64] >> (bit % 64)) & 1;
}

static inline void bitmap_set(uint64_t *bitmap, uint64_t bit) {
    bitmap[bit / 64] |= (uint64_t)1 << (bit % 64);
}

/* Sets the bit of each `unit` that the `size` bytes at `offset` touch. */
static inline void bitmap_cover(uint64_t *bitmap, uint64_t offset, uint64_t size, uint64_t unit) {
    for (uint64_t bit = offset / unit; size > 0 && bit <= (offset + size - 1) / unit; bit++)
        bitmap_set(bitmap, bit);
}
