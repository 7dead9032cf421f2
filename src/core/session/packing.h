/* Packing a session's files as they are at one moment, within an errand. */
#pragma once

#include "core/session/session.h"

/* `sandbox` is the session's own, or a copy of it. The user's processes are frozen meanwhile, and
 * those of a paused session stay so. Fails if the session ends. */
void session_pack(struct session *session, struct sandbox *sandbox, int archive, uint64_t room,
                  control_callback *callback, void *userdata);
