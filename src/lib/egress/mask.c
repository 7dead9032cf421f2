#include "lib/egress/mask.h"

#include <ctype.h>
#include <stdlib.h>

#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/egress/escapes.h"
#include "lib/text.h"

/* A guest that can steer a reply sees what is held back. So that depends on no more of a secret
 * than this, or the guest could guess it byte by byte. */
#define TELLING_BYTES 3
/* The base64 of a shorter one would turn up by chance. */
#define ENCODED_MIN 8

#define ANY_ESCAPE (ESCAPE_JSON | ESCAPE_PERCENT | ESCAPE_HTML)
#define UNDECIDED SIZE_MAX

/* A secret may itself hold what looks like an escape, so each kind is also tried alone. */
static const unsigned readings[] = {
    0,
    ESCAPE_JSON,
    ESCAPE_JSON | ESCAPE_JSON_TWICE,
    ESCAPE_PERCENT,
    ESCAPE_HTML,
    ANY_ESCAPE,
    ANY_ESCAPE | ESCAPE_JSON_TWICE | ESCAPE_PERCENT_TWICE,
};

/* A form has a plus for a space, and base64url has two digits of its own. */
static bool is_alike(uint8_t found, uint8_t wanted) {
    return found == wanted || (found == '+' && wanted == ' ') || (found == '-' && wanted == '+') ||
           (found == '_' && wanted == '/');
}

static void add_pattern(struct mask *mask, const char *secret, const char *cover) {
    size_t size = strlen(secret), place = 0;
    for (; place < mask->count && mask->patterns[place].size >= size; place++)
        if (equal(mask->patterns[place].secret, secret))
            return;
    mask->patterns = reallocate(mask->patterns, (mask->count + 1) * sizeof *mask->patterns);
    memmove(mask->patterns + place + 1, mask->patterns + place,
            (mask->count++ - place) * sizeof *mask->patterns);
    mask->patterns[place] = (struct mask_pattern){copy_string(secret), copy_string(cover), size};
    for (unsigned byte = 1; byte <= UINT8_MAX; byte++)
        if (is_alike(byte, *secret) || strchr(ESCAPE_STARTS, (int)byte))
            bitmap_set(mask->first_bytes, byte);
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

size_t mask_reach(const struct mask *mask) {
    return mask->count > 0 ? mask->patterns[0].size * ESCAPE_BYTES_MAX : 0;
}

/* The length of the secret that the text begins with; zero; or UNDECIDED. Past its first bytes, a
 * difference counts only once there is text enough for the whole of it. */
static size_t match(const struct mask_pattern *pattern, const char *text, size_t size,
                    unsigned kinds, bool is_last) {
    size_t place = 0;
    bool differs = false;
    for (size_t done = 0; done < pattern->size;) {
        struct unescaped unit;
        size_t length = place < size ? unescape(text + place, size - place, kinds, &unit) : 0;
        if (length == 0 || (length == ESCAPE_IS_CUT_SHORT && !is_last))
            return is_last ? 0 : UNDECIDED;
        if (iscntrl((unsigned char)text[place]))
            return 0;
        place += length == ESCAPE_IS_CUT_SHORT ? 1 : length;
        for (size_t i = 0; i < unit.count; i++, done++) {
            differs |= done >= pattern->size || !is_alike(unit.bytes[i], pattern->secret[done]);
            if (differs && done < TELLING_BYTES)
                return 0;
        }
    }
    return differs ? 0 : place;
}

/* Whatever is undecided holds back even a match, or the wait would tell of that. */
static size_t match_any(const struct mask *mask, const char *text, size_t size, bool is_last,
                        const struct mask_pattern **ret_pattern) {
    size_t longest = 0;
    for (size_t i = 0; i < mask->count; i++) {
        const struct mask_pattern *pattern = &mask->patterns[i];
        if (!is_alike(*text, *pattern->secret) && !strchr(ESCAPE_STARTS, *text))
            continue;
        for (size_t reading = 0; reading < ARRAY_SIZE(readings); reading++) {
            size_t length = match(pattern, text, size, readings[reading], is_last);
            *ret_pattern = length > longest ? pattern : *ret_pattern;
            longest = MAX(longest, length);
        }
    }
    return longest;
}

/* Returns how much of the text is settled. */
static size_t scan(const struct mask *mask, const char *text, size_t size, bool is_last,
                   struct buffer *output) {
    size_t copied = 0, place = 0;
    while (place < size) {
        const struct mask_pattern *pattern = NULL;
        size_t length = bitmap_get(mask->first_bytes, (uint8_t)text[place])
                            ? match_any(mask, text + place, size - place, is_last, &pattern)
                            : 0;
        if (length == UNDECIDED)
            break;
        if (length == 0) {
            place++;
            continue;
        }
        buffer_append(output, text + copied, place - copied);
        if (mask->keeps_size) {
            memset(buffer_reserve(output, length), 'x', length);
            output->size += length;
        } else {
            buffer_append(output, pattern->cover, strlen(pattern->cover));
        }
        copied = place += length;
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
