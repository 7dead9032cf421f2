/* The connection to the core, as a child that serves one operation has it: blocking, and alone. A
 * timer sends the heartbeats, however long the work takes. */
#pragma once

#include "guest-agent/connection.h"

/* Hands the connection to a child, which runs `serve`, sends its refusal if it fails, and exits. */
void channel_serve(struct connection *connection, const json_t *request,
                   int (*serve)(const json_t *request, struct failure *failure));

/* Takes the reference to `reply`. */
int channel_reply(json_t *reply);
int channel_send(const void *data, size_t size);
int channel_end(void);

/* For a child that goes on alone. */
void channel_leave(void);

/* The next piece of data, which lasts until the next call. Zero at the end, and -EPIPE if the core
 * left before it. */
ssize_t channel_receive(const void **ret_data);
/* Writes all the data that is still to come to a file. */
int channel_receive_into(int fd);

/* Returns true once `fd` can be read, or false if the core has left first. */
bool channel_await(int fd);
