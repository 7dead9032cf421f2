/* When a session times out: at its expiry, or after being idle for too long. */
#pragma once

#include "core/session/session.h"

/* After a change to its settings, or to when it expires. */
void session_restart_timers(struct session *session);
void session_stop_timers(struct session *session);

/* These are on the wall clock. The first is by its tenant's max_lifetime_s, or else UINT64_MAX. */
uint64_t session_end_of_life(const struct session *session);
/* When it ends if it stays paused. */
uint64_t session_end_of_pause(const struct session *session);
