#include "egress/mask.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/allocate.h"
#include "base/base64.h"
#include "base/text.h"

/* A guest that can steer a reply sees what is held back. So that depends on no more of a secret
 * than this, or the guest could guess it byte by byte. */
#define TELLING_BYTES 3
/* The base64 of a shorter one would turn up by chance. */
#define ENCODED_MIN 8

static void add_pattern(struct mask *mask, const char *secret, const char *cover) {
    size_t size = strlen(secret), place = 0;
    for (; place < mask->count && mask->patterns[place].size >= size; place++)
        if (equal(mask->patterns[place].secret, secret))
            return;
    mask->patterns = reallocate(mask->patterns, (mask->count + 1) * sizeof *mask->patterns);
    memmove(mask->patterns + place + 1, mask->patterns + place,
            (mask->count++ - place) * sizeof *mask->patterns);
    mask->patterns[place] = (struct mask_pattern){copy_string(secret), copy_string(cover), size};
    bitmap_set(mask->first_bytes, (uint8_t)*secret);
}

/* The characters that depend on the secret alone, when `shift` other bytes come before it. */
static void add_encoded(struct mask *mask, const char *secret, size_t shift) {
    AUTO_BUFFER struct buffer plain = {0}, text = {0}, cover = {0};
    buffer_printf(&plain, "%.*s%s", (int)shift, "..", secret);
    append_base64(&text, plain.data, plain.size);
    text.data[plain.size * 8 / 6] = '\0';
    const char *core = text.data + DIVIDE_UP(shift * 8, 6);
    for (size_t i = 0; core[i]; i++)
        buffer_printf(&cover, "x");
    add_pattern(mask, core, cover.data);
}

void mask_add(struct mask *mask, const char *secret, const char *cover) {
    if (*secret)
        add_pattern(mask, secret, cover);
    for (size_t shift = 0; shift < 3 && strlen(secret) >= ENCODED_MIN; shift++)
        add_encoded(mask, secret, shift);
}

void mask_free(struct mask *mask) {
    for (size_t i = 0; i < mask->count; i++) {
        free(mask->patterns[i].secret);
        free(mask->patterns[i].cover);
    }
    free(mask->patterns);
    buffer_free(&mask->held);
    *mask = (struct mask){0};
}

static bool could_begin(const struct mask_pattern *pattern, const char *text, size_t size) {
    if (size >= pattern->size || memcmp(text, pattern->secret, MIN(size, TELLING_BYTES)) != 0)
        return false;
    while (size > 0 && !iscntrl((unsigned char)text[size - 1]))
        size--;
    return size == 0;
}

/* Returns how much of the text is settled. */
static size_t scan(const struct mask *mask, const char *text, size_t size, bool is_last,
                   struct buffer *output) {
    size_t copied = 0, place = 0;
    while (place < size) {
        uint8_t byte = text[place];
        const struct mask_pattern *end = mask->patterns + mask->count;
        const struct mask_pattern *pattern =
            bitmap_get(mask->first_bytes, byte) ? mask->patterns : end;
        while (pattern < end && (is_last || !could_begin(pattern, text + place, size - place)) &&
               (pattern->size > size - place ||
                memcmp(text + place, pattern->secret, pattern->size) != 0))
            pattern++;
        if (pattern == end) {
            place++;
            continue;
        }
        if (pattern->size > size - place)
            break;
        buffer_append(output, text + copied, place - copied);
        buffer_append(output, pattern->cover, strlen(pattern->cover));
        copied = place += pattern->size;
    }
    buffer_append(output, text + copied, place - copied);
    return place;
}

void mask_apply(struct mask *mask, const char *piece, size_t size, bool is_last,
                struct buffer *output) {
    buffer_append(mask->count ? &mask->held : output, piece, size);
    if (mask->held.size > 0)
        buffer_consume(&mask->held, scan(mask, mask->held.data, mask->held.size, is_last, output));
}
