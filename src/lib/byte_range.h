/* HTTP's Range header: RFC 9110, section 14.1.2. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct byte_range {
    int64_t start; /* if negative, counted from the end */
    int64_t end;   /* past the last byte */
};

/* False for all but one well-formed range. */
bool parse_range(const char *header, struct byte_range *ret_range);
