/* All that differs between being the init of Linux in a microVM, and of gVisor. */
#pragma once

#include <stdbool.h>

#include "base/changes.h"
#include "guest-agent/exec/trees.h"

/* A tmpfs, so that the agent can work when the disk is full. */
#define AGENT_RUN_DIR "/run/mayfly"

struct platform {
    const struct tree_keeper *trees;
    /* It may be a clone, with a clock and a generator of its own to repair. */
    bool has_own_kernel;
    /* Both log what is wrong. */
    int (*boot)(void);
    int (*listen)(void);
    /* The next connection from the core, which does not block; or -1. */
    int (*accept)(int listener);
    /* Until this, the guest has no route, and a connection fails at once. */
    int (*connect_link)(void);
    /* Where the guest has the layers of its root; elsewhere the core sends the list of changes. */
    const struct overlay *overlay;
};

extern const struct platform microvm_platform, gvisor_platform;
/* The one in use. */
extern const struct platform *platform;
