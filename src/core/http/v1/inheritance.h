/* Plans for sessions that start from a snapshot or from a parent. Each goes through the policy of
 * today, as any create does. Both return a problem, or NULL. */
#pragma once

#include "core/session/create.h"

/* From plan->source. */
json_t *plan_from_snapshot(json_t *body, struct session_plan *plan);
/* `body` may have "timeout_s" and "labels". */
json_t *plan_from_parent(const struct session *parent, json_t *body, struct session_plan *plan);
