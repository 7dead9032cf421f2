/* Whose create starts a sandbox next, when more want to than the host can start at once: that of
 * the tenant with the fewest starts under way. One with none never waits behind another's burst. */
#pragma once

#include "core/tenant/tenant.h"

WAITS void start_queue_enter(struct tenant *tenant);
void start_queue_leave(struct tenant *tenant);
