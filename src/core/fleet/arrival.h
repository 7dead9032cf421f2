/* Taking a parked session from another host. */
#pragma once

#include "core/sandbox/sandbox.h"

/* `revision` is that of its ownership, as whoever gives it up has seen it. If it `must_fit`, this
 * host must be able to resume it now. One that was not paused by its caller is then woken. May call
 * back at once. */
void session_take(const char *id, int64_t revision, bool must_fit, control_callback *callback,
                  void *userdata);
bool session_is_arriving(const char *id);
