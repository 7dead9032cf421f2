/* A capture: a sandbox at one moment. The files are read-only, and last exactly as long
 * as something uses them. */
#pragma once

#include "core/sandbox/kvm/layers.h"
#include "core/sandbox/sandbox.h"
#include "lib/digest.h"
#include "mayfly/checkpoint_format.h"

struct capture {
    unsigned references;

    /* Under KVM: its state, and its layers over a base. */
    struct digest_text base_id; /* empty if it has no base */
    int state;
    int layers[LAYERS_MAX];
    unsigned layer_count;
    /* If it has lazy extents: called once its one sandbox has a pager's socket. */
    void (*serve_lazily)(void *owner, struct sandbox *sandbox);
    void *owner;

    /* Under gVisor: a checkpoint, and the release of runsc that wrote it, which is not zero. */
    uint64_t runsc_release;
    int checkpoint[CHECKPOINT_FILE_COUNT];
    uint64_t folder; /* in which those have names, for as long as the capture lasts */
};

/* With no files yet. */
struct capture *capture_new(void);
struct capture *capture_ref(struct capture *capture);
void capture_unref(struct capture *capture);

/* A file for a state, which cannot grow. Once it is sealed, it cannot change at all. */
int capture_state_create(void);
int capture_state_seal(int fd);
/* Makes one of the checkpoint's files, and returns a descriptor to fill it by. This blocks. */
int capture_create_file(struct capture *capture, enum checkpoint_file file);

/* A socket for a sandbox to send its capture on. Returns its end; ours has a timeout. */
int capture_open_stream(int *ret_own_end);
/* How long that many bytes may take to be copied. */
uint64_t capture_patience(uint64_t bytes);

/* The callee takes the reference. */
typedef void capture_callback(void *userdata, struct capture *capture,
                              const struct failure *failure);

/* Of a paused sandbox, which may be destroyed meanwhile. A whole one has a single layer. May call
 * back at once. */
void sandbox_capture(struct sandbox *sandbox, const struct layer_shape *shape, bool is_whole,
                     capture_callback *callback, void *userdata);
