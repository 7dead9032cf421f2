/* Sessions that the daemon runs for a "purpose" of its own. They are under their tenant's policy,
 * quotas and audit, but only an admin's token finds them. */
#pragma once

#include "core/session/session.h"

/* `body` is that of a create, and the tenant's defaults fill in only its sizes and limits. The
 * session lives for `timeout_s`, or as long as the policy allows. Returns a problem, or NULL. */
WAITS json_t *helper_session_start(struct tenant *tenant, const char *actor, const char *purpose,
                                   json_t *body, double timeout_s, struct session **ret_session);
