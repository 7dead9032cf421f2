/* What a reboot does for a session's user: its files stay, and its processes begin again. */
#pragma once

#include "core/session/session.h"

/* It resumes a paused session first. */
WAITS int session_restart(struct session *session, const char *actor, struct failure *failure);
