/* Stopping a session's guest and letting it go on, within an errand. The agent freezes the user's
 * processes first and thaws them last, so that a copy is repaired before any of them runs. Each
 * call fails if the session ends meanwhile, and may call back at once. */
#pragma once

#include "core/sandbox/capture.h"
#include "core/session/session.h"

/* It stops even a guest whose agent does not answer. After a failure, the guest runs. */
void session_still(struct session *session, control_callback *callback, void *userdata);
void session_stir(struct session *session, control_callback *callback, void *userdata);
/* The last step of that alone, for a copy. */
void session_thaw(struct session *session, control_callback *callback, void *userdata);

/* Both steps, with a capture between them. One that is not whole is for a fork. */
void session_capture(struct session *session, bool is_whole, capture_callback *callback,
                     void *userdata);

struct layer_shape session_layer_shape(const struct session *session);
