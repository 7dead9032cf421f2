/* Taking a checkpoint from a keeper: mayfly/checkpoint_format.h. */
#pragma once

#include "core/sandbox/capture.h"

void checkpoint_take(struct sandbox *sandbox, const struct layer_shape *shape, bool is_whole,
                     capture_callback *callback, void *userdata);

/* The keeper is hostile. The socket has a timeout, and all must have come by `deadline`, in at most
 * `room` bytes. This blocks. */
int checkpoint_receive(struct capture *capture, int socket, uint64_t room, uint64_t deadline,
                       struct failure *failure);
