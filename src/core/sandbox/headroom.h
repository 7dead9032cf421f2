/* How much memory is left for sandboxes, as the host's kernel counts it. */
#pragma once

#include <stdint.h>

#include "lib/failure.h"

/* Of the host, or of the sandboxes' common cgroup if that has a limit which is nearer. What the
 * kernel can reclaim counts as spare. */
struct headroom {
    int64_t total, spare;
};

/* With less than this part of the total to spare, memory is short. */
#define SHORT_PART 10

static inline int64_t headroom_shortfall(const struct headroom *room) {
    return room->total / SHORT_PART - room->spare;
}

int headroom_start(struct failure *failure);
/* `reserve` is the part of the host's memory that is not for sandboxes. This does not block. */
struct headroom headroom_measure(uint64_t reserve);
