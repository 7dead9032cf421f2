/* A Range of a reply that is masked. A secret could be read out in parts that no mask would know,
 * so a wider range is fetched and masked byte for byte, and the one that was wanted is cut out of
 * it. */
#pragma once

#include "lib/byte_range.h"
#include "lib/egress/http.h"
#include "lib/egress/mask.h"

#define RANGE_UNFIT "a host that gets a secret takes one range of bytes at a time"
#define RANGE_MISFIT "the server's part of the response is not the one that was asked for"
#define RANGE_PAST_END "the range begins past the end"

/* Starts zeroed, which passes all. */
struct masked_range {
    struct byte_range wanted;
    int64_t margin, skipped, left;
    bool is_asked, is_cutting;
    char content_range[80]; /* of what is left after the cut */
};

/* Whether a request has no Range, or one that can be served. */
bool masked_range_is_fit(const struct http_head *request);
/* Appends the value of the Range to send in place of `given`. False if that is not one range. */
bool masked_range_ask(struct masked_range *range, const char *given, const struct mask *mask,
                      struct buffer *value);
/* For a 206 with that Content-Range, which may be NULL. Fails with -ERANGE for RANGE_PAST_END, and
 * -EBADMSG for RANGE_MISFIT. */
int masked_range_accept(struct masked_range *range, const char *content_range);
/* The value that a field of the response should have. */
const char *masked_range_field(const struct masked_range *range, const struct http_field *field);
/* Of each piece of the body in turn, once it is masked. */
void masked_range_cut(struct masked_range *range, struct buffer *piece);
