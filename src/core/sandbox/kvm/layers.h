/* Taking a layer from a VMM, which is hostile. */
#pragma once

#include "lib/layer.h"

/* The socket has a timeout, and the layer must be whole by `deadline`. This blocks. */
int layer_receive(int fd, const struct layer_shape *shape, int socket, uint64_t deadline,
                  struct failure *failure);

/* The same, into a file for the disk and one for the memory. */
int layer_receive_as_base(int disk, int memory, const struct layer_shape *shape, int socket,
                          uint64_t deadline, struct failure *failure);
