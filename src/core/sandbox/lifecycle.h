/* What can be done to a sandbox, under either isolation. A task that waits in one of these must be
 * cancelled if the sandbox is destroyed meanwhile. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "core/storage/snapshots.h"
#include "lib/wait.h"

/* Gives a running sandbox that has been made unique. It gives one after a failure too, to destroy.
 */
WAITS int sandbox_start(const struct shape *shape, struct sandbox **ret_sandbox,
                        struct failure *failure);

/* These two are for a sandbox that has no session yet. */
WAITS int sandbox_limit_disk(struct sandbox *sandbox, const struct disk_rate *rate,
                             struct failure *failure);
/* Adds to each volume what the agent needs in order to mount it: "bytes" and "is_disk". */
WAITS int sandbox_attach_volumes(struct sandbox *sandbox, json_t *volumes, struct failure *failure);

/* These two may be repeated. `sealed` is NULL, or the capture that was just made, if later ones are
 * to build on it. Pausing fails with -ENOSYS on a host that cannot. */
WAITS int sandbox_pause(struct sandbox *sandbox, struct failure *failure);
WAITS int sandbox_resume(struct sandbox *sandbox, struct capture *sealed, struct failure *failure);

/* Not one that was started under the other isolation, or on gVisor by release 0.1.0. */
bool sandbox_can_capture(const struct sandbox *sandbox);
/* Of a paused sandbox. Only a whole capture can be saved. It may give one after a failure too. */
WAITS int sandbox_capture(struct sandbox *sandbox, bool is_whole, struct capture **ret_capture,
                          struct failure *failure);
WAITS int capture_save(const struct capture *capture, const struct save_order *order,
                       struct failure *failure);

bool sandbox_gateway_is_frozen(const struct sandbox *sandbox);
/* For its last report, when the sandbox is about to be destroyed. */
void sandbox_thaw_gateway(struct sandbox *sandbox);

/* Fails its calls and takes no more, so that it can be measured before it is destroyed. */
void sandbox_abandon(struct sandbox *sandbox, const char *why);

enum destroy_flags {
    DESTROY_KEEP_CONSOLE = 1,
    /* It is done once its processes and its files are gone, not as soon as it cannot run. */
    DESTROY_FULLY = 2,
};

/* Fails its calls, kills it, and cleans up in the background. `done` may be NULL. */
void sandbox_destroy(struct sandbox *sandbox, enum destroy_flags flags, struct future *done);
WAITS void sandbox_destroy_and_wait(struct sandbox *sandbox, enum destroy_flags flags);
/* How long the oldest clean-up that is still going on has taken. */
uint64_t sandboxes_cleanup_lag(void);
