/* Making a session live, and giving it a sandbox whose death ends it. */
#pragma once

#include "core/session/session.h"

/* One that is in the store has no sandbox. */
void session_activate(struct session *session, struct tenant *tenant, struct sandbox *sandbox);
/* A sandbox that has died meanwhile ends it. */
void session_attach(struct session *session, struct sandbox *sandbox);
