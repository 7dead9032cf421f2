/* Moving a session's files between its agent, which is hostile, and a file on the host. The sandbox
 * must not be paused. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "lib/task.h"

/* These two move all that has changed. A download fails with -EFBIG past `room` bytes. */
WAITS int workspace_pack(struct sandbox *sandbox, int archive, uint64_t room,
                         struct failure *failure);
WAITS int workspace_unpack(struct sandbox *sandbox, int archive, struct failure *failure);

/* One file; or for a download also a folder, as a tar. */
WAITS int sandbox_download(struct sandbox *sandbox, const char *path, int file, uint64_t room,
                           struct failure *failure);
WAITS int sandbox_upload(struct sandbox *sandbox, const char *path, int file,
                         struct failure *failure);
