/* How many sandboxes a pool should hold: by Little's law, the arrival rate times the time that it
 * takes to replace one, with room for bursts. */
#pragma once

#include <stdint.h>

struct demand {
    double rate; /* arrivals a second, as of `updated` */
    uint64_t updated;
    uint64_t refill_time;
};

void demand_note_arrival(struct demand *demand, uint64_t now);
void demand_note_refill(struct demand *demand, uint64_t duration);
uint64_t demand_target(const struct demand *demand, uint64_t now, uint64_t least, uint64_t most);
