/* Resuming a paused session, from memory or from the store. */
#pragma once

#include "core/session/session.h"

/* It does nothing unless the session is paused; and after a failure it still is. ACTOR_SYSTEM
 * resumes only what the host itself has paused. Admission fails with -EUSERS for the tenant's
 * quota, and with -EAGAIN for the host. */
WAITS int session_resume(struct session *session, const char *actor, struct failure *failure);
/* The same, within an operation that holds the session already. */
WAITS int session_resume_held(struct session *session, const char *actor, struct failure *failure);
