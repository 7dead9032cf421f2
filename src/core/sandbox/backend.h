/* What a kind of isolation provides, and what the shared code offers it. */
#pragma once

#include "core/sandbox/capture.h"
#include "core/sandbox/control.h"

struct backend {
    const char *name;
    int (*open)(struct failure *failure);  /* as root; optional */
    int (*start)(struct failure *failure); /* as the core's user */
    void (*start_sandbox)(const struct shape *shape, sandbox_callback *callback, void *userdata);
    /* Puts sandbox->disk_rate into effect. */
    void (*limit_disk)(struct sandbox *sandbox, control_callback *callback, void *userdata);
    void (*pause)(struct sandbox *sandbox, control_callback *callback, void *userdata);
    void (*resume)(struct sandbox *sandbox, bool is_sealed, control_callback *callback,
                   void *userdata);
    void (*capture)(struct sandbox *sandbox, const struct layer_shape *shape, bool is_whole,
                    capture_callback *callback, void *userdata);
    /* The rest are optional. Without the first, volumes are part of a shape. */
    void (*attach_volumes)(struct sandbox *sandbox, json_t *volumes, control_callback *callback,
                           void *userdata);
    void (*forget_image)(const struct image *image);
    void (*adopt)(struct sandbox *sandbox);
    void (*forget)(struct sandbox *sandbox); /* just before it is freed */
    void (*note_memory)(struct sandbox *sandbox, bool is_short);
    /* For a back end whose pause stops the gateway too. */
    void (*thaw_gateway)(struct sandbox *sandbox);
    /* What to send first on a new connection to the sandbox's agent socket. */
    const char *greeting;
    bool fixes_process_limit, needs_unpacked_images;
    /* The launcher makes its disk, and the host's kernel holds back what is written to it. Only
     * the keeper can tell what has changed there. */
    bool has_mounted_disk;
};

extern const struct backend kvm_backend, gvisor_backend;

/* With a new id, and a slot if one is free. */
struct sandbox *sandbox_new(void);
void sandbox_died(struct sandbox *sandbox, const char *why);
