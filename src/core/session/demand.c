#include "core/session/demand.h"

#include <math.h>
#include <sys/param.h>

#include "lib/clock.h"

/* An arrival's weight in the rate falls by e in this time. */
#define MEMORY_S 10.0
#define HEADROOM 3.0
/* Below this rate nobody is coming: one arrival falls under it in about a minute. */
#define IDLE_RATE 0.0002
/* At one create in this time, their lives take a tenth of a CPU or more. */
#define HEAVY_GAP (150 * MILLISECOND)

static double rate_at(const struct demand *demand, uint64_t now) {
    return demand->rate * exp(-(double)(now - demand->updated) / SECOND / MEMORY_S);
}

void demand_note_arrival(struct demand *demand, uint64_t now) {
    demand->rate = rate_at(demand, now) + 1 / MEMORY_S;
    demand->last_gap = now - demand->updated;
    demand->updated = now;
}

void demand_note_refill(struct demand *demand, uint64_t duration) {
    demand->refill_time = demand->refill_time ? (3 * demand->refill_time + duration) / 4 : duration;
}

bool demand_is_heavy(const struct demand *demand, uint64_t now, unsigned cpus) {
    return MAX(demand->last_gap, now - demand->updated) < HEAVY_GAP / cpus;
}

uint64_t demand_target(const struct demand *demand, uint64_t now, uint64_t least, uint64_t most) {
    double rate = rate_at(demand, now);
    double wanted =
        rate < IDLE_RATE ? 0 : 1 + HEADROOM * rate * (double)demand->refill_time / SECOND;
    return MAX((uint64_t)fmin(wanted, (double)most), MIN(least, most));
}
