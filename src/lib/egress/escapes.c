#include "lib/egress/escapes.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "lib/macros.h"

#define NO_ESCAPE UINT32_MAX
#define LAST_CHARACTER 0x10ffff
#define REFERENCE_DIGITS_MAX 7

/* Each step takes what it expects, or leaves the cursor where it was. */
struct cursor {
    const char *next, *end;
    bool has_run_out;
};

static bool take(struct cursor *cursor, const char *word) {
    size_t size = strlen(word), left = cursor->end - cursor->next;
    if (memcmp(cursor->next, word, MIN(size, left)) != 0)
        return false;
    cursor->has_run_out |= left < size;
    cursor->next += left < size ? 0 : size;
    return left >= size;
}

static uint32_t take_number(struct cursor *cursor, unsigned base, size_t least, size_t most) {
    uint32_t number = 0;
    size_t count = 0;
    for (; count < most && cursor->next < cursor->end; count++, cursor->next++) {
        int digit = tolower((unsigned char)*cursor->next);
        if (base == 16 ? !isxdigit(digit) : !isdigit(digit))
            break;
        number = number * base + (isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    cursor->has_run_out |= count < most && cursor->next == cursor->end;
    return count >= least ? number : NO_ESCAPE;
}

/* After its backslash, which is `mark`. */
static uint32_t read_json(struct cursor *cursor, const char *mark) {
    if (take(cursor, mark))
        return '\\';
    /* The outer escape of the character itself. */
    if (mark[1])
        take(cursor, "\\");
    if (take(cursor, "/") || take(cursor, "\"") || take(cursor, "'"))
        return cursor->next[-1];
    uint32_t first = take(cursor, "u")   ? take_number(cursor, 16, 4, 4)
                     : take(cursor, "x") ? take_number(cursor, 16, 2, 2)
                                         : NO_ESCAPE;
    if (first >> 10 != 0xd800 >> 10)
        return first;
    uint32_t second =
        take(cursor, mark) && take(cursor, "u") ? take_number(cursor, 16, 4, 4) : NO_ESCAPE;
    return second >> 10 == 0xdc00 >> 10 ? 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff))
                                        : NO_ESCAPE;
}

/* After its ampersand. */
static uint32_t read_html(struct cursor *cursor) {
    static const char *const named[] = {"&amp;", "<lt;", ">gt;", "\"quot;", "'apos;"};
    for (size_t i = 0; i < ARRAY_SIZE(named); i++)
        if (take(cursor, named[i] + 1))
            return named[i][0];
    if (!take(cursor, "#"))
        return NO_ESCAPE;
    unsigned base = take(cursor, "x") || take(cursor, "X") ? 16 : 10;
    uint32_t number = take_number(cursor, base, 1, REFERENCE_DIGITS_MAX);
    return take(cursor, ";") ? number : NO_ESCAPE;
}

static struct unescaped in_utf8(uint32_t character) {
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    struct unescaped unit = {.count = 1 + (character > 0x7f) + (character > 0x7ff) +
                                      (character > 0xffff)};
    for (size_t i = unit.count - 1; i > 0; i--, character >>= 6)
        unit.bytes[i] = 0x80 | (character & 0x3f);
    unit.bytes[0] = leads[unit.count] | character;
    return unit;
}

size_t unescape(const char *text, size_t size, unsigned kinds, struct unescaped *ret_unit) {
    struct cursor cursor = {text, text + size};
    uint32_t value = NO_ESCAPE;
    bool is_byte = *text == '%';
    if ((kinds & ESCAPE_JSON_TWICE) && take(&cursor, "\\\\"))
        value = read_json(&cursor, "\\\\");
    else if ((kinds & ESCAPE_JSON) && take(&cursor, "\\"))
        value = read_json(&cursor, "\\");
    else if (((kinds & ESCAPE_PERCENT_TWICE) && take(&cursor, "%25")) ||
             ((kinds & ESCAPE_PERCENT) && take(&cursor, "%")))
        value = take_number(&cursor, 16, 2, 2);
    else if ((kinds & ESCAPE_HTML) && take(&cursor, "&"))
        value = read_html(&cursor);

    if (value <= LAST_CHARACTER) {
        *ret_unit = is_byte ? (struct unescaped){{value}, 1} : in_utf8(value);
        return cursor.next - text;
    }
    *ret_unit = (struct unescaped){{*text}, 1};
    return cursor.has_run_out ? ESCAPE_IS_CUT_SHORT : 1;
}
