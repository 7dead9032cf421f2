/* KVM's capture: a machine's state, and its layers over a base. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "core/storage/snapshots.h"
#include "lib/digest.h"
#include "lib/layer.h"

struct vm_capture {
    struct capture capture;
    struct layer_shape shape;
    struct digest_text base_id; /* empty if it has no base */
    int state;
    int layers[LAYERS_MAX];
    unsigned layer_count;
    uint64_t deadline;          /* for its pages to arrive */
    struct stored *lazy_source; /* if its memory is left to the pager of its one sandbox */
};

/* With no layer yet. Its state is a file that cannot grow, or a negative errno. */
struct vm_capture *vm_capture_new(const struct backend *backend);
/* Returns a descriptor to fill it by. From here on, the state cannot change. */
int vm_capture_add_layer(struct vm_capture *capture);

/* Has a paused machine write its state. Returns the socket on which its pages follow. */
WAITS int vm_capture_begin(struct vm_capture *capture, struct sandbox *sandbox, uint32_t flags,
                           struct failure *failure);
WAITS int vm_capture_take(struct sandbox *sandbox, bool is_whole, struct capture **ret_capture,
                          struct failure *failure);
