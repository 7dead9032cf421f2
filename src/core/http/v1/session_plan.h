/* From the body of a create to a session's plan, by way of its tenant's defaults and policy. */
#pragma once

#include "core/http/server/request.h"
#include "core/session/create.h"

/* Returns a problem, or NULL. `plan` has its tenant already. */
json_t *session_plan_make(json_t *body, struct session_plan *plan);
/* The same, for a body that may name a snapshot. */
WAITS json_t *session_plan_from(json_t *body, struct session_plan *plan);
