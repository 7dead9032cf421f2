/* The steps that start any sandbox: wait for a turn, make its files, have the launcher jail it,
 * start the guest, and repair the guest so that it is unique. */
#pragma once

#include "core/sandbox/control.h"
#include "lib/workers.h"
#include "mayfly/launcher_protocol.h"

/* Embedded in the back end's own record of the start. */
struct launch {
    /* Set by the back end. */
    struct shape shape;
    uint64_t file_bytes;
    /* Optional. On a worker, once the folder exists: may add to `own_files`. */
    int (*prepare)(struct launch *launch, struct failure *failure);
    /* Once the jail stands: completes the request that starts the guest. */
    void (*describe)(struct launch *launch, struct vmm_request *request, struct message_fds *files);
    /* The end, with launch->sandbox to keep or destroy. */
    void (*finished)(struct launch *launch, const struct failure *failure);
    uint64_t runsc_release; /* as the launcher takes it */
    uint64_t patience;      /* for the guest's first answer, beyond the usual */
    uint64_t clock_lag;     /* how far behind the guest's clock is set */

    struct sandbox *sandbox;
    struct link link;
    bool has_turn;
    struct job job;
    int control_listener;
    struct message_fds own_files; /* the agent's listener, the console, and then the back end's */
    struct failure failure;
};

void launch_begin(struct launch *launch);
