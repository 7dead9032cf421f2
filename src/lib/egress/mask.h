/* Takes secrets out of a stream, however it is cut into pieces, and holds back as little as it can.
 */
#pragma once

#include "lib/bitmap.h"
#include "lib/buffer.h"

struct mask_pattern {
    char *secret, *cover;
    size_t size;
};

/* Starts zeroed. */
struct mask {
    struct mask_pattern *patterns;
    size_t count;
    uint64_t first_bytes[BITMAP_WORDS(UINT8_MAX + 1)];
    struct buffer held;
    bool keeps_size; /* each byte of a secret's text is covered by one */
};

/* The secret has no control character. It is also found within base64 or base64url, at any
 * alignment, and each of those through any of lib/egress/escapes.h. Where two begin at one place,
 * the longer counts. */
void mask_add(struct mask *mask, const char *secret, const char *cover);
void mask_free(struct mask *mask);
/* The most text that any of its secrets can take. */
size_t mask_reach(const struct mask *mask);

/* After the last piece it is ready for another stream. */
void mask_apply(struct mask *mask, const char *piece, size_t size, bool is_last,
                struct buffer *output);
