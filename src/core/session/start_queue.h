/* Whose create starts a sandbox next, when more want to than the host can start at once: that of
 * the tenant with the fewest starts under way. One with none never waits behind another's burst. */
#pragma once

#include "core/tenant/tenant.h"

struct turn {
    struct link link;
    struct tenant *tenant;
    void (*begin)(struct turn *turn);
};

/* May call `begin` at once. */
void turn_wait(struct turn *turn);
void turn_end(struct turn *turn);
