/* Fixed-size messages with descriptors attached, over SOCK_SEQPACKET sockets. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MESSAGE_FDS_MAX 24

struct message_fds {
    int fds[MESSAGE_FDS_MAX];
    size_t count;
    bool were_lost; /* some came, and the receiver had no room: it has none of them */
};

/* `fds` may be NULL, and stays the caller's. */
int message_send(int socket, const void *message, size_t size, const struct message_fds *fds);

/* Fails with -EPIPE once the peer has gone, and with -EBADMSG for a message of another size.
 * With `ret_fds` NULL, a message that carries descriptors is a bad one. */
int message_receive(int socket, void *message, size_t size, struct message_fds *ret_fds);

void message_fds_close(struct message_fds *fds);
#define AUTO_FDS __attribute__((cleanup(message_fds_close)))
