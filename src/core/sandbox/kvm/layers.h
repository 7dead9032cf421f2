/* Writing layers, and reading their extents back: mayfly/layer_format.h. Every call blocks. */
#pragma once

#include "lib/buffer.h"
#include "lib/failure.h"
#include "mayfly/layer_format.h"

struct layer_shape {
    uint64_t disk_bytes, memory_bytes;
};

/* Joins it to the last where it can, but not at the page `border`. */
void extents_add(struct buffer *extents, const struct extent *extent, uint64_t border);

/* Takes a VMM's capture, which is hostile, from a socket that has a timeout. It must be whole by
 * `deadline`. */
int layer_receive(int fd, const struct layer_shape *shape, int socket, uint64_t deadline,
                  struct failure *failure);

int layer_finish(int fd, const struct layer_shape *shape, const struct buffer *extents,
                 struct failure *failure);
int layer_read_extents(int fd, const struct layer_shape *shape, struct buffer *extents,
                       struct failure *failure);
