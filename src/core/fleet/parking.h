/* Keeping a session's ownership record in step with it; see core/fleet/ownership.h. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "core/session/session.h"

/* These two are as in core/session/fleet_interface.h. A session that is in the store is parked. */
WAITS int session_publish(struct session *session, struct failure *failure);
WAITS int session_unpark(struct session *session, struct failure *failure);
/* Whether the first has nothing to do. */
bool session_ownership_is_right(const struct session *session);
/* Lets it go, if its ownership shows that another host has taken it. */
void session_heed_ownership(struct session *session);
/* What a host must have in its record, to take it. */
json_t *session_host_class(const struct session *session);
/* Or may, as far as this host knows. */
bool session_lives_anywhere(const char *id);
