/* The warm pools: sandboxes that are already restored, repaired and exercised, waiting for a
 * session. A sandbox leaves its pool once and never comes back. Members have only the memory that
 * no session was promised, and none while admission is closed. */
#pragma once

#include "core/session/settings.h"
#include "lib/task.h"

int pools_check(const struct session_settings *settings, struct failure *failure);
/* At start-up, after a reload, and when the images change, with settings that were checked. */
void pools_configure(void);
/* Destroys the members that are too many, and starts those that are missing. */
void pools_review(void);
/* The first step alone, for memory that a session now needs. */
void pools_make_room(void);

void pool_note_arrival(const struct shape *shape);
/* A member, or NULL. */
struct sandbox *pool_claim(const struct shape *shape);
/* For want of a member. */
WAITS int pool_start_sandbox(const struct shape *shape, struct sandbox **ret_sandbox,
                             struct failure *failure);

/* Whether the pool's latest start worked; or, for one that is not kept warm, none has failed. */
bool pool_is_healthy(const struct shape *shape);
json_t *pools_describe(void);
