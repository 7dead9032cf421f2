/* All that differs between being the init of Linux in a microVM, and of gVisor. */
#pragma once

#include <stdbool.h>

#include "lib/changes.h"

/* A tmpfs, so that the agent can work when the disk is full. */
#define AGENT_RUN_DIR "/run/mayfly"

struct platform {
    /* It has a clock and a generator of its own to repair, and block devices. */
    bool has_own_kernel;
    /* Both log what is wrong. The second goes on to add each connection from the core. */
    int (*boot)(void);
    int (*listen)(void);
    /* Until this, the guest has no route, and a connection fails at once. */
    int (*connect_link)(void);
    /* Where the guest has the layers of its root; elsewhere the core sends the list of changes. */
    const struct overlay *overlay;
    /* Optional: after each start or restore. */
    void (*repair)(void);
};

extern const struct platform microvm_platform, gvisor_platform;
/* The one in use. */
extern const struct platform *platform;
