/* A hold stops a session's CPUs at once, with no say for its guest, until memory has been found. To
 * its callers the session is only slow. */
#pragma once

#include "core/session/session.h"

/* Does nothing to one that is held, paused, or in the middle of another errand. */
void hold_begin(struct session *session);
bool session_is_held(const struct session *session);
void hold_release(struct session *session);
void holds_release_all(void);

size_t holds_count(void);
/* Whether any has yet to take effect. */
bool holds_are_pending(void);
