/* The connection to the core, as a file transfer's process has it: blocking, and alone. A timer
 * sends the heartbeats, however long the work takes. */
#pragma once

#include "base/failure.h"
#include "base/frame.h"

/* Closes the agent's other descriptors. `input` is what has been read already. */
void channel_open(int fd, struct buffer input);

/* Takes the reference to `reply`. */
int channel_reply(json_t *reply);
int channel_refuse(const struct failure *failure);
int channel_send(const void *data, size_t size);
int channel_end(void);

/* The next piece of data, which lasts until the next call. Zero at the end, and -EPIPE if the core
 * left before it. */
ssize_t channel_receive(const void **ret_data);
/* Writes all the data that is still to come to a file. */
int channel_receive_into(int fd);
