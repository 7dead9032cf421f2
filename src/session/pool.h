/* The warm pools: sandboxes that are already restored, repaired and exercised, waiting for a
 * session. A sandbox leaves its pool once and never comes back. */
#pragma once

#include "session/settings.h"

int pools_start(const struct session_settings *settings, struct failure *failure);
/* Destroys the members, and makes no more. */
void pools_stop(void);

/* Gives a member, at once, if there is one; else starts a sandbox. */
void pool_obtain(const struct shape *shape, sandbox_callback *callback, void *userdata);

/* Whether the pool's latest start worked; or, for one that is not kept warm, none has failed. */
bool pool_is_healthy(const struct shape *shape);
json_t *pools_describe(void);
