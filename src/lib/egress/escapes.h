/* The escapes in which servers echo text: JSON's, a URL's and HTML's. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define ESCAPE_STARTS "\\%&"
/* Of the longest, which is a pair of surrogates that is escaped twice. */
#define ESCAPE_BYTES_MAX 14
#define ESCAPE_IS_CUT_SHORT SIZE_MAX

enum escape_kind {
    ESCAPE_JSON = 1,
    ESCAPE_PERCENT = 2,
    ESCAPE_HTML = 4,
    /* As in JSON within JSON, or a URL within a URL. */
    ESCAPE_JSON_TWICE = 8,
    ESCAPE_PERCENT_TWICE = 16,
};

/* One byte, or one character in UTF-8. */
struct unescaped {
    uint8_t bytes[4];
    size_t count;
};

/* Reads one escape of those kinds, or else one plain byte, and returns its length in the text. */
size_t unescape(const char *text, size_t size, unsigned kinds, struct unescaped *ret_unit);
