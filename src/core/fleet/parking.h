/* Keeping a session's ownership in the fleet in step with it; see core/fleet/ownership.h. */
#pragma once

#include "core/session/session.h"

/* Both are within an errand, do nothing without a fleet, and may call back at once. */
/* Makes the session's ownership say what is so: if it is stored, that any like host may take it. */
void session_park(struct session *session, control_callback *callback, void *userdata);
/* Before a stored one runs. Fails with -EAGAIN unless it is certain that no other host has it. */
void session_unpark(struct session *session, control_callback *callback, void *userdata);

/* Whether the first has nothing to do. */
bool session_ownership_is_right(const struct session *session);
/* Lets it go, if its ownership shows that another host has taken it. */
void session_heed_ownership(struct session *session);
/* What a host must have in its record, to take it. */
json_t *session_host_class(const struct session *session);
/* Or may, as far as this host knows. */
bool session_lives_anywhere(const char *id);
