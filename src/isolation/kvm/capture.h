/* A capture: a machine at one moment, as its state and its layers over a base. The files are
 * read-only and have no names, so they last exactly as long as something uses them. */
#pragma once

#include "base/digest.h"
#include "isolation/kvm/layers.h"
#include "isolation/sandbox.h"

struct capture {
    unsigned references;
    struct digest_text origin; /* empty if it has no base */
    int state;
    int layers[LAYERS_MAX];
    unsigned layer_count;
    /* If it has lazy extents: called once its one sandbox has a pager's socket. */
    void (*serve_lazily)(void *owner, struct sandbox *sandbox);
    void *owner;
};

/* With no files yet. */
struct capture *capture_new(void);
struct capture *capture_ref(struct capture *capture);
void capture_unref(struct capture *capture);

/* A file for a state, which cannot grow. Once it is sealed, it cannot change at all. */
int capture_state_create(void);
int capture_state_seal(int fd);

/* The callee takes the reference. */
typedef void capture_callback(void *userdata, struct capture *capture,
                              const struct failure *failure);

/* Of a paused sandbox, which may be destroyed meanwhile. A whole one has a single layer. May call
 * back at once. */
void sandbox_capture(struct sandbox *sandbox, const struct layer_shape *shape, bool is_whole,
                     capture_callback *callback, void *userdata);
