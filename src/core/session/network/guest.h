/* What a guest must be told in order to use its network with no settings of its user's. */
#pragma once

#include <jansson.h>

struct session;

/* The agent's "network" operation; NULL for a session that has never had any use for one.
 * `certificate`, its gateway's authority, may be NULL. */
json_t *guest_instructions(const struct session *session, const char *certificate);
