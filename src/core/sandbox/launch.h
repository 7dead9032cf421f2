/* The steps that start any sandbox: wait in the start queue, make its files, have the launcher jail
 * it, start the guest, and repair the guest so that it is unique. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "lib/message.h"
#include "lib/task.h"

/* The first member of the back end's own record of the start. */
struct launch {
    /* Set by the back end. */
    const struct shape *shape;
    /* On a worker, once the folder exists. It may add to `own_files`. */
    int (*prepare)(void *launch, struct failure *failure);
    /* Once the jail stands: completes the request that starts the guest. It may wait. */
    int (*describe)(struct launch *launch, struct vmm_request *request, struct message_fds *files,
                    struct failure *failure);
    uint64_t checkpoint, runsc_release; /* as the launcher takes them */
    uint64_t patience;                  /* for the guest's first answer, beyond the usual */
    uint64_t clock_lag;                 /* how far behind the guest's clock is set */

    struct sandbox *sandbox;
    int control_listener;
    struct message_fds own_files; /* the agent's listener, the console, and then the back end's */
};

/* As sandbox_start. */
WAITS int launch_sandbox(struct launch *launch, struct sandbox **ret_sandbox,
                         struct failure *failure);
/* Any more wait, in the order in which they came. */
unsigned sandbox_starts_at_once(void);
