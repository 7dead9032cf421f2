/* A pressure stop halts a session's CPUs at once, with no say for its guest, until memory has been
 * found. To its callers the session is only slow. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "core/session/session.h"

/* Does nothing to one that is paused, or that an operation holds. */
void pressure_stop_begin(struct session *session);
bool pressure_stop_holds(const struct session *session);
void pressure_stop_end(struct session *session);
void pressure_stops_end_all(void);

size_t pressure_stops_count(void);
/* Whether any has yet to take effect. */
bool pressure_stops_are_pending(void);
