/* Resuming a paused session, from memory or from the store. */
#pragma once

#include "core/session/session.h"

/* Within an errand. It does nothing, at once, unless the session is paused; and after a failure it
 * still is. Admission fails with -EUSERS for the tenant's quota, and -EAGAIN for the host. */
void session_wake(struct session *session, const char *actor, control_callback *callback,
                  void *userdata);
/* The same, taking its turn. `actor` lasts until the callback. */
void session_resume(struct session *session, const char *actor, control_callback *callback,
                    void *userdata);
/* The same as ACTOR_SYSTEM, which resumes only what the host itself has paused. */
void session_resume_unasked(struct session *session);
