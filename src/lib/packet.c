#include "lib/packet.h"

#include <string.h>
#include <sys/socket.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"

struct packet {
    struct link link;
    char *text;
    struct message_fds fds;
};

void packet_queue_init(struct packet_queue *queue) {
    list_init(&queue->packets);
    queue->count = 0;
}

static void drop(struct packet_queue *queue, struct packet *packet) {
    list_remove(&packet->link);
    queue->count--;
    message_fds_close(&packet->fds);
    free(packet->text);
    free(packet);
}

void packet_queue_clear(struct packet_queue *queue) {
    LIST_FOR_EACH (struct packet, packet, &queue->packets, link)
        drop(queue, packet);
}

void packet_push(struct packet_queue *queue, json_t *value, const struct message_fds *fds) {
    struct packet *packet = NEW(struct packet);
    packet->text = json_to_string(value) ?: copy_string("{}");
    packet->fds = fds ? *fds : packet->fds;
    json_decref(value);
    list_append(&queue->packets, &packet->link);
    queue->count++;
}

int packet_flush(struct packet_queue *queue, int socket) {
    LIST_FOR_EACH (struct packet, packet, &queue->packets, link) {
        int result = message_send(socket, packet->text, strlen(packet->text), &packet->fds);
        if (result == -EAGAIN)
            return 0;
        /* Any other that cannot be sent is dropped, or it would hold up the rest for ever. */
        if (result == -EPIPE || result == -ECONNRESET || result == -ENOTCONN)
            return -EPIPE;
        drop(queue, packet);
    }
    return 0;
}

int packet_send(int socket, json_t *packet) {
    struct packet_queue queue;
    packet_queue_init(&queue);
    packet_push(&queue, packet, NULL);
    int result = packet_flush(&queue, socket);
    packet_queue_clear(&queue);
    return result;
}

int packet_receive(int socket, size_t most, json_t **ret_packet, struct message_fds *ret_fds) {
    ssize_t size = TEMP_FAILURE_RETRY(recv(socket, NULL, 0, MSG_PEEK | MSG_TRUNC));
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
    if ((size_t)size > most)
        return -EBADMSG;
    AUTO_FREE char *text = reallocate(NULL, size);
    int result = message_receive(socket, text, size, ret_fds);
    if (result < 0)
        return result;

    AUTO_JSON json_t *packet = json_loadb(text, size, 0, NULL);
    if (json_is_object(packet))
        *ret_packet = json_incref(packet);
    else if (ret_fds)
        message_fds_close(ret_fds);
    return json_is_object(packet) ? 0 : -EBADMSG;
}
