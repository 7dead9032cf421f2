/* E2B's network settings, as an allow-list and as secrets that the gateway injects. */
#pragma once

#include "core/http/server/fields.h"
#include "core/http/server/route.h"

extern const struct field e2b_network_fields[];

route_handler e2b_put_network;

/* Adds "network" and "secrets" to the body of a create, or of a change to `session`. `given` and
 * `has_internet` may be NULL. Returns a problem, or NULL. */
json_t *e2b_plan_network(const struct tenant *tenant, const struct session *session, json_t *given,
                         const json_t *has_internet, json_t *body);
/* The members of a sandbox's description that are about its network. */
json_t *e2b_describe_network(const json_t *session);
/* Whether all of a session's ports are public, by its settings or its description. */
bool e2b_is_public(const json_t *session);
