#include "lib/byte_range.h"

#include <strings.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

static bool parse_position(const char *text, int64_t *ret_position) {
    uint64_t number;
    if (!parse_number(text, 10, &number))
        return false;
    *ret_position = (int64_t)MIN(number, INT64_MAX - 1);
    return true;
}

bool parse_range(const char *header, struct byte_range *ret_range) {
    static const char unit[] = "bytes=";
    if (strncasecmp(header, unit, sizeof unit - 1) != 0)
        return false;
    AUTO_FREE char *first = copy_string(header + sizeof unit - 1);
    char *last = strchr(first, '-');
    if (!last)
        return false;
    *last++ = '\0';

    int64_t start, end = INT64_MAX - 1;
    if (*first == '\0' && parse_position(last, &start))
        *ret_range = (struct byte_range){start == 0 ? INT64_MAX : -start, INT64_MAX};
    else if (parse_position(first, &start) && (!*last || parse_position(last, &end)) &&
             start <= end)
        *ret_range = (struct byte_range){start, end + 1};
    else
        return false;
    return true;
}
