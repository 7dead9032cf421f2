/* Moving a session to another host: it is stored and parked, and that host is asked to take it. */
#pragma once

#include "core/session/session.h"

/* For a stored session that is about to be woken: begins to move it if this host has no room for
 * it. It `is_leaving` until that is over, however it goes. */
void session_leave_if_crowded(struct session *session);
/* Keeps a drain going. */
void departures_review(void);
