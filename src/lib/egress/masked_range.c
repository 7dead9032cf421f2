#include "lib/egress/masked_range.h"

#include <errno.h>
#include <stdio.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* Far past any file, and sums of two do not overflow. */
#define FAR (INT64_MAX / 4)

bool masked_range_is_fit(const struct http_head *request) {
    const char *given = http_field(request, "Range");
    return !given || parse_range(given, &(struct byte_range){0});
}

bool masked_range_ask(struct masked_range *range, const char *given, const struct mask *mask,
                      struct buffer *value) {
    struct byte_range wanted;
    if (!parse_range(given, &wanted))
        return false;
    wanted = (struct byte_range){MAX(MIN(wanted.start, FAR), -FAR), MIN(wanted.end, FAR)};
    int64_t margin = (int64_t)mask_reach(mask);
    *range = (struct masked_range){wanted, margin, .is_asked = true};
    if (wanted.start < 0)
        buffer_printf(value, "bytes=-%ld", margin - wanted.start);
    else
        buffer_printf(value, "bytes=%ld-", MAX(wanted.start - margin, 0));
    if (wanted.end < FAR)
        buffer_printf(value, "%ld", wanted.end - 1 + margin);
    return true;
}

static bool take_position(char **rest, const char *end, int64_t *ret_position) {
    uint64_t number;
    if (!*rest || !parse_number(strsep(rest, end), 10, &number) || number > FAR)
        return false;
    *ret_position = (int64_t)number;
    return true;
}

int masked_range_accept(struct masked_range *range, const char *content_range) {
    AUTO_FREE char *copy = lower_case(copy_string(content_range ?: ""));
    char *rest = (char *)after_prefix(copy, "bytes ");
    int64_t first, last, size;
    if (!range->is_asked || !take_position(&rest, "-", &first) ||
        !take_position(&rest, "/", &last) || !take_position(&rest, "", &size) || first > last ||
        last >= size)
        return -EBADMSG;
    int64_t start =
        range->wanted.start < 0 ? MAX(size + range->wanted.start, 0) : range->wanted.start;
    if (start >= size)
        return -ERANGE;
    /* A server may send less than was asked for. Near a cut, a secret could be in part. */
    int64_t end = MIN(range->wanted.end, last + 1 == size ? size : last + 1 - range->margin);
    if (first > MAX(start - range->margin, 0) || end <= start)
        return -EBADMSG;
    range->is_cutting = true;
    range->skipped = start - first;
    range->left = end - start;
    snprintf(range->content_range, sizeof range->content_range, "bytes %ld-%ld/%ld", start, end - 1,
             size);
    return 0;
}

const char *masked_range_field(const struct masked_range *range, const struct http_field *field) {
    return range->is_cutting && http_name_is_among(field->name, " content-range ")
               ? range->content_range
               : field->value;
}

void masked_range_cut(struct masked_range *range, struct buffer *piece) {
    if (!range->is_cutting)
        return;
    int64_t skipped = MIN(range->skipped, (int64_t)piece->size);
    buffer_consume(piece, skipped);
    range->skipped -= skipped;
    piece->size = MIN(range->left, (int64_t)piece->size);
    range->left -= (int64_t)piece->size;
}
