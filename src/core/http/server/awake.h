/* A request to a guest resumes a paused session first. */
#pragma once

#include "core/http/server/request.h"

/* Returns a problem, or NULL. The request may end meanwhile only if its body is streaming, and then
 * `*request` must be cleared; the result is NULL. */
WAITS json_t *require_awake_unless_gone(struct request *const *request);
WAITS json_t *require_awake(struct request *request);

/* False if its caller only wants to look. */
bool request_may_resume(const struct request *request);
