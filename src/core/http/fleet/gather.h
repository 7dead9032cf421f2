/* Lists that cover the fleet. Each host is asked for its own next page, and the pages are merged.
 * A part has its "items", for each the cursor that follows it, in "marks", and whether there are
 * "more". */
#pragma once

#include "core/http/server/route.h"

struct gathering_style {
    /* Whether items are merged by a part's "times". If not, a cursor means the same to every host.
     */
    bool goes_by_time;
    const char *host_member; /* to add to each item, or NULL */
    bool misses_lost_hosts;
    uint64_t page_max; /* a greater limit is cut to this, or refused if it is 0 */
};

extern const struct gathering_style session_gathering, audit_gathering;

/* Returns whether it has taken the request over. One that names its host gets only that host's. */
bool gather(struct request *request);
