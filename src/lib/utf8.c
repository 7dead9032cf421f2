#include "lib/utf8.h"

#define CHARACTER_MAX 4

struct sequence {
    size_t matched; /* bytes that fit the pattern: at least 1 */
    size_t needed;  /* bytes of a whole character, or 0 if the first cannot begin one */
};

static bool is_continuation(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* The table in RFC 3629, section 4. */
static struct sequence scan(const char *data, size_t size) {
    unsigned char first = data[0];
    if (first < 0x80)
        return (struct sequence){1, 1};
    if (first < 0xc2 || first > 0xf4)
        return (struct sequence){1, 0};

    struct sequence sequence = {1, first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4};
    unsigned low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
    unsigned high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
    while (sequence.matched < MIN(sequence.needed, size)) {
        unsigned char next = data[sequence.matched];
        if (next < low || next > high)
            break;
        sequence.matched++;
        low = 0x80;
        high = 0xbf;
    }
    return sequence;
}

static size_t valid_prefix(const char *data, size_t size) {
    size_t offset = 0;
    while (offset < size) {
        struct sequence sequence = scan(data + offset, size - offset);
        if (sequence.matched != sequence.needed)
            break;
        offset += sequence.matched;
    }
    return offset;
}

bool utf8_is_valid(const char *data, size_t size) {
    return valid_prefix(data, size) == size;
}

size_t utf8_unfinished(const char *data, size_t size) {
    for (size_t count = 1; count < CHARACTER_MAX && count <= size; count++) {
        const char *start = data + size - count;
        if (is_continuation(*start))
            continue;
        struct sequence sequence = scan(start, count);
        return sequence.matched == count && sequence.needed > count ? count : 0;
    }
    return 0;
}

size_t utf8_leftover(const char *data, size_t size) {
    size_t count = 0;
    while (count < MIN(size, CHARACTER_MAX - 1) && is_continuation(data[count]))
        count++;
    return count;
}

bool utf8_repair(struct buffer *text, const char *data, size_t size) {
    static const char replacement[] = "\xef\xbf\xbd";
    bool clean = true;
    for (size_t offset = 0; offset < size;) {
        size_t good = valid_prefix(data + offset, size - offset);
        buffer_append(text, data + offset, good);
        offset += good;
        if (offset < size) {
            buffer_append(text, replacement, sizeof replacement - 1);
            offset += scan(data + offset, size - offset).matched;
            clean = false;
        }
    }
    return clean;
}
