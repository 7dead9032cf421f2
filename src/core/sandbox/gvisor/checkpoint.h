/* gVisor's capture, which is a checkpoint: mayfly/checkpoint_format.h. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "core/storage/snapshots.h"

#define CHECKPOINT_KEY "checkpoint"

struct checkpoint {
    struct capture capture;
    uint64_t runsc_release; /* that wrote it */
    int files[CHECKPOINT_FILE_COUNT];
    uint64_t folder; /* in which those have names, for as long as the capture lasts */
};

/* With no files yet. */
struct checkpoint *checkpoint_new(const struct backend *backend);

WAITS int jail_freeze(const struct sandbox *sandbox, bool is_frozen, struct failure *failure);
WAITS int checkpoint_take(struct checkpoint *checkpoint, struct sandbox *sandbox,
                          struct failure *failure);
/* The keeper is hostile. The socket has a timeout, and all must have come by `deadline`, in at most
 * `room` bytes. This blocks. */
int checkpoint_receive(struct checkpoint *checkpoint, int socket, uint64_t room, uint64_t deadline,
                       struct failure *failure);

WAITS int checkpoint_save(const struct capture *capture, const struct save_order *order,
                          struct failure *failure);
WAITS int checkpoint_fetch(struct checkpoint *checkpoint, struct stored *stored,
                           struct failure *failure);
