/* A rate limit, kept as the time at which all that was taken will have been paid for. A zeroed
 * bucket is full. Times are on the monotonic clock. */
#pragma once

#include "lib/clock.h"
#include "lib/macros.h"

struct bucket {
    double paid_at;
};

/* How long until no more than `burst` of time is owed. */
static inline uint64_t bucket_wait(const struct bucket *bucket, uint64_t now, uint64_t burst) {
    double wait = bucket->paid_at - (double)burst - (double)now;
    return wait > 0 ? (uint64_t)wait + 1 : 0;
}

/* `rate` is in units a second. */
static inline void bucket_take(struct bucket *bucket, uint64_t now, uint64_t units, double rate) {
    bucket->paid_at = MAX(bucket->paid_at, (double)now) + (double)units * SECOND / rate;
}

/* Takes one unit and returns zero, if that is within a second's worth; or says how long to wait. */
static inline uint64_t bucket_try(struct bucket *bucket, uint64_t now, double rate) {
    uint64_t wait = bucket_wait(bucket, now, (uint64_t)MAX(SECOND - SECOND / rate + 1, 0));
    if (wait == 0)
        bucket_take(bucket, now, 1, rate);
    return wait;
}
