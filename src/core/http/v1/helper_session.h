/* Sessions that the daemon runs for a "purpose" of its own. They are under their tenant's policy,
 * quotas and audit, but only an admin's token finds them. */
#pragma once

#include "core/session/create.h"

#define PURPOSE_BUILD "build"
#define PURPOSE_VOLUME "volume"

/* `plan` has the tenant, the actor, the purpose and perhaps an image. `body` is that of a create,
 * and the tenant's defaults fill in only its sizes and limits. The session lives for two hours, or
 * as long as the policy allows. Returns a problem, or NULL. */
WAITS json_t *helper_session_start(struct session_plan plan, json_t *body,
                                   struct session **ret_session);
