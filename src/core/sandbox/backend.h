/* What a kind of isolation provides. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "lib/failure.h"

struct capture;
struct image;
struct sandbox;
struct save_order;
struct shape;
struct stored;

struct backend {
    const char *name;
    int (*open)(struct failure *failure); /* as root */

    /* These wait. Each is described with the function that calls it. */
    int (*start_sandbox)(const struct shape *shape, struct sandbox **ret_sandbox,
                         struct failure *failure);
    int (*limit_disk)(struct sandbox *sandbox, struct failure *failure);
    int (*pause)(struct sandbox *sandbox, struct failure *failure);
    int (*resume)(struct sandbox *sandbox, bool is_sealed, struct failure *failure);
    int (*capture)(struct sandbox *sandbox, bool is_whole, struct capture **ret_capture,
                   struct failure *failure);
    int (*save_capture)(const struct capture *capture, const struct save_order *order,
                        struct failure *failure);
    int (*fetch_capture)(struct stored *stored, bool starts, struct capture **ret_capture,
                         struct failure *failure);
    /* Optional. Without it, volumes are part of a shape. */
    int (*attach_volumes)(struct sandbox *sandbox, json_t *volumes, struct failure *failure);

    /* A member that only the headers of its own stored captures have. */
    const char *header_key;
    void (*adopt)(struct sandbox *sandbox, const char *tenant);

    /* The rest are optional. */
    int (*start)(struct failure *failure); /* as the core's user */
    bool (*can_capture)(const struct sandbox *sandbox);
    void (*forget)(struct sandbox *sandbox); /* once it is destroyed */
    void (*forget_image)(const struct image *image);
    void (*collect_files)(bool is_start); /* this blocks */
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

/* The one that new sandboxes get. One that was adopted may have the other. */
extern const struct backend *isolation;
