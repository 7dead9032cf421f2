/* Adding up the rows that hosts give, into a report. None of this touches shared state, so it can
 * run on a worker. */
#pragma once

#include "core/usage/prices.h"
#include "lib/json.h"

/* `parts` is an array of arrays of rows, as usage_read gives them. Returns "items", in order of
 * their keys, and the "total". `by` is "tenant", "day", "image" or "label:NAME". */
json_t *usage_sum(const json_t *parts, const char *by, const struct prices *prices);

/* The items of such a report, with a line of headings. */
void usage_append_csv(const json_t *report, const char *by, struct buffer *text);
