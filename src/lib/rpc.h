/* JSON of any size, with descriptors, over a SOCK_SEQPACKET socket between two programs that start
 * together. The text travels in a file of its own, so one message always fits in the socket. */
#pragma once

#include <jansson.h>

#include "lib/message.h"

/* Takes the reference. `fds` may be NULL, and stays the caller's. */
int rpc_send(int socket, json_t *message, const struct message_fds *fds);
/* Fails with -EPIPE once the peer has gone. `ret_fds` may be NULL. */
int rpc_receive(int socket, json_t **ret_message, struct message_fds *ret_fds);
