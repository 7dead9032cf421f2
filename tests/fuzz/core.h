/* A whole core, with its database and its store, and the steps by which an input plays its clients
 * and the agents, keepers, gateways, brokers and importers that it distrusts. */
#pragma once

#include "support.h"

/* `more_peers`, if given, returns whether it had anything to do. */
void core_start(const char *more_settings, bool (*more_peers)(void));
void core_begin(void);
void core_take_turn(int step, struct input data);
/* It is a finding if anything is left. */
void core_end_everything(void);
/* After an input that may have changed the host, or the tenant. */
bool is_unruly(struct input input);
void core_restore_order(void);

/* Until the core and its peers have nothing more to do. */
void settle(void);
bool succeeds(const char *request);
/* It is a finding if the request fails. */
void require(const char *request);
/* Puts in what no input could know: $S is the session, $I the last id, and $X the last exec. */
void append_filled(struct buffer *text, struct input given);
