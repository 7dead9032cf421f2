/* The volumes that a session has. */
#pragma once

#include "core/http/server/route.h"

/* Before a create with that body is planned. */
WAITS void await_volumes(struct tenant *tenant, const json_t *body);
/* Sets "volumes" in the settings. Returns a problem, or NULL. */
json_t *plan_volumes(const struct tenant *tenant, const json_t *wanted, json_t *settings);

route_handler commit_volumes;
