/* How many sandboxes a pool should hold: by Little's law, the arrival rate times the time that it
 * takes to replace one, with room for bursts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct demand {
    double rate; /* arrivals a second, as of `updated` */
    uint64_t updated, last_gap;
    uint64_t refill_time;
};

void demand_note_arrival(struct demand *demand, uint64_t now);
void demand_note_refill(struct demand *demand, uint64_t duration);
/* Whether creates now come so fast that the host has no CPU time to waste. */
bool demand_is_heavy(const struct demand *demand, uint64_t now, unsigned cpus);
uint64_t demand_target(const struct demand *demand, uint64_t now, uint64_t least, uint64_t most);
