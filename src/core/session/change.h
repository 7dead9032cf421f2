/* Changing a live session's settings, within an operation. */
#pragma once

#include <jansson.h>

#include "core/session/session.h"

/* `settings` has those to replace, and `secrets` is all its own as they are to be. Returns 1 if its
 * guest runs and must be told, by network_apply. */
WAITS int session_change(struct session *session, json_t *settings, json_t *secrets,
                         const char *actor, struct failure *failure);
