/* E2B's sandboxes, which are our sessions. */
#pragma once

#include "core/http/server/fields.h"
#include "core/http/server/route.h"

extern const struct field e2b_create_fields[], e2b_timing_fields[], e2b_fork_fields[];

route_handler e2b_create, e2b_list, e2b_get, e2b_connect, e2b_set_timeout, e2b_set_retention,
    e2b_pause, e2b_fork, e2b_get_metrics, e2b_get_health;

/* `session` is as our own routes describe it. */
json_t *e2b_describe(const json_t *session);
