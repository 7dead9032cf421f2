/* What a kind of isolation provides, and what the shared code offers it. */
#pragma once

#include "isolation/sandbox.h"

struct backend {
    const char *name;
    int (*open)(struct failure *failure);  /* as root */
    int (*start)(struct failure *failure); /* as the core's user */
    void (*start_sandbox)(const struct shape *shape, sandbox_callback *callback, void *userdata);
    /* Watches a running sandbox, and calls sandbox_died if it stops. */
    int (*adopt)(struct sandbox *sandbox);
    void (*release)(struct sandbox *sandbox);
    /* What to send first on a new connection to the sandbox's agent socket. */
    const char *greeting;
};

extern const struct backend kvm_backend;

const struct backend *isolation_backend(void);
const struct isolation_settings *isolation_settings(void);

/* With a new id, and a slot if one is free. */
struct sandbox *sandbox_new(void);
void sandbox_died(struct sandbox *sandbox, const char *why);
