/* Moving a session's changed files between its agent, which is hostile, and a file. The sandbox may
 * be destroyed meanwhile, and must not be paused. */
#pragma once

#include "core/sandbox/sandbox.h"

/* Fails with -EFBIG past `room` bytes. */
void workspace_pack(struct sandbox *sandbox, int archive, uint64_t room, control_callback *callback,
                    void *userdata);
/* Before it is a session's, and so it is not destroyed. */
void workspace_unpack(struct sandbox *sandbox, int archive, control_callback *callback,
                      void *userdata);
