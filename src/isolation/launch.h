/* The steps that start any sandbox: wait for a turn, make its files, have the launcher jail it,
 * let the back end start the guest, and repair the guest so that it is unique. */
#pragma once

#include "base/workers.h"
#include "isolation/sandbox.h"
#include "mayfly/launcher_protocol.h"

/* Embedded in the back end's own record of the start. */
struct launch {
    /* Set by the back end. */
    struct shape shape;
    uint64_t file_bytes;
    /* On a worker, once the folder exists. Returns the descriptor that the launcher passes on. */
    int (*prepare)(struct launch *launch, struct failure *failure);
    /* On the loop, once the jail stands. It leads to a call of launch_continue. */
    void (*jailed)(struct launch *launch);
    /* The end, with launch->sandbox to keep or destroy. */
    void (*finished)(struct launch *launch, const struct failure *failure);

    struct sandbox *sandbox;
    struct link link;
    struct job job;
    int prepared;
    struct failure failure;
};

void launch_begin(struct launch *launch);
void launch_continue(struct launch *launch, const struct failure *failure);
