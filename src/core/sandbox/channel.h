/* The core's connection to a gateway, the connector or a broker's call: packets of JSON, from a
 * peer that is not trusted. A packet with an "op" is the peer's own; any other answers the one with
 * its "id". */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "lib/message.h"

struct channel;

struct channel_handler {
    void (*request)(void *userdata, json_t *packet); /* optional */
    /* The peer has gone, or broken a rule. The channel must still be closed. */
    void (*lost)(void *userdata);
    size_t packet_max;
    double packets_per_s; /* faster ones wait; zero: no limit */
    bool takes_sockets;
};

/* `reply` is NULL if none came. The callee takes `socket`, which may be -1, or
 * -EMFILE if there was no room for it. */
typedef void reply_callback(void *userdata, json_t *reply, int socket);

/* Takes the socket. */
struct channel *channel_open(int socket, const struct channel_handler *handler, void *userdata);
/* Open questions are called back at once. Safe within a callback, and on NULL. Clears the pointer.
 */
void channel_close(struct channel **channel);

/* For the short while before it is closed. */
void channel_lift_ration(struct channel *channel);

/* Both take the reference, and the descriptors, which may be NULL. */
void channel_send(struct channel *channel, json_t *packet, const struct message_fds *fds);
void channel_ask(struct channel *channel, json_t *packet, const struct message_fds *fds,
                 uint64_t patience, reply_callback *callback, void *userdata);

/* For a reply_callback: sets a future to the reply, or to no value if none came. */
reply_callback future_set_reply;
