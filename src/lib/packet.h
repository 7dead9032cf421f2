/* JSON objects over a SOCK_SEQPACKET socket, each perhaps with descriptors. */
#pragma once

#include "lib/json.h"
#include "lib/list.h"
#include "lib/message.h"

#define PACKET_BYTES_MAX (128 * KIB)

/* What waits for room in a socket that does not block. */
struct packet_queue {
    struct link packets;
    size_t count;
};

void packet_queue_init(struct packet_queue *queue);
void packet_queue_clear(struct packet_queue *queue);
/* Takes the reference, and the descriptors, which may be NULL. */
void packet_push(struct packet_queue *queue, json_t *packet, const struct message_fds *fds);
/* Sends what the socket takes. Being full is no error; the peer's leaving is -EPIPE. */
int packet_flush(struct packet_queue *queue, int socket);
/* The two together, for a socket that blocks. */
int packet_send(int socket, json_t *packet);

/* Fails with -EAGAIN, with -EPIPE once the peer has gone, or with -EBADMSG, also for one of more
 * than `most` bytes. With `ret_fds` NULL, a packet that carries descriptors is a bad one. */
int packet_receive(int socket, size_t most, json_t **ret_packet, struct message_fds *ret_fds);
