/* Pausing a session, and putting a paused one into the store. */
#pragma once

#include <stdbool.h>

#include "core/session/session.h"

struct pause_order {
    enum pauser by;
    const char *actor; /* NULL for the host */
    const char *cause; /* for the audit, if it is the host's own wish */
    bool stores;       /* at once; if that fails, it is paused all the same */
};

/* Fails with -EUSERS if the tenant has too many that are paused. */
WAITS int session_pause(struct session *session, const struct pause_order *order,
                        struct failure *failure);
/* Into the store, for the host's own cause. It keeps the time at which it expires, until a caller
 * pauses it. */
WAITS int session_evict(struct session *session, const char *cause, struct failure *failure);

/* A paused session in memory goes to the store after `delay`. */
void session_plan_storing(struct session *session, uint64_t delay);
/* Before the daemon stops, since the host may be about to. Holds for later pauses too. */
void sessions_store_paused(void);
/* Whether that is still going on, and getting anywhere. */
bool sessions_are_being_stored(void);
