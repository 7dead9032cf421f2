/* Moving a session's changed files between its agent, which is hostile, and an archive. The sandbox
 * must not be paused. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "lib/task.h"

/* Fails with -EFBIG past `room` bytes. */
WAITS int workspace_pack(struct sandbox *sandbox, int archive, uint64_t room,
                         struct failure *failure);
WAITS int workspace_unpack(struct sandbox *sandbox, int archive, struct failure *failure);
