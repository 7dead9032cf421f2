#include "jailed/gateway/core.h"

#include <sys/socket.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/poller.h"

/* Past this, reports are dropped: the core is slowing a guest that makes too many. */
#define BACKLOG_MAX 4096

struct question {
    struct link link;
    json_int_t id;
    core_callback *callback;
    void *userdata;
};

static const struct core_handlers *handlers;
static struct watch connection = {.fd = -1};
static struct packet_queue outgoing;
static struct link questions = LIST_INITIALIZER(questions);

static void settle(struct question *question, const json_t *reply, int socket) {
    list_remove(&question->link);
    question->callback(question->userdata, reply, socket);
    free(question);
}

static void disconnect(void) {
    if (connection.fd < 0)
        return;
    watch_close(&connection);
    packet_queue_clear(&outgoing);
    LIST_FOR_EACH (struct question, question, &questions, link)
        settle(question, NULL, -1);
    handlers->lost();
}

/* If the core has gone, reading tells. */
static void flush(void) {
    packet_flush(&outgoing, connection.fd);
    watch_set(&connection, EPOLLIN | (outgoing.count > 0 ? EPOLLOUT : 0));
}

bool core_tell(json_t *report) {
    if (connection.fd < 0 || outgoing.count >= BACKLOG_MAX) {
        json_decref(report);
        return false;
    }
    packet_push(&outgoing, report, NULL);
    flush();
    return true;
}

bool core_is_behind(void) {
    return outgoing.count > 0;
}

void core_ask(json_t *packet, core_callback *callback, void *userdata) {
    static json_int_t asked;
    struct question *question = NEW(struct question);
    *question = (struct question){.id = ++asked, .callback = callback, .userdata = userdata};
    list_append(&questions, &question->link);
    json_object_set_new(packet, "id", json_integer(question->id));
    if (!core_tell(packet))
        settle(question, NULL, -1);
}

static void take(const json_t *packet, int fd) {
    if (json_object_get(packet, "op")) {
        json_t *reply = handlers->order(packet, fd);
        json_object_set(reply, "id", json_object_get(packet, "id"));
        if (reply)
            packet_push(&outgoing, reply, NULL);
        return;
    }
    LIST_FOR_EACH (struct question, question, &questions, link) {
        if (question->id == json_get_integer(packet, "id")) {
            settle(question, packet, fd);
            return;
        }
    }
    close_fd(&fd);
}

static void on_packet(struct watch *watch, uint32_t events) {
    AUTO_JSON json_t *packet = NULL;
    struct message_fds files = {0};
    int result = packet_receive(watch->fd, PACKET_BYTES_MAX, &packet, &files);
    if (result == 0)
        take(packet, files.count > 0 ? files.fds[0] : -1);
    if (result < 0 && result != -EAGAIN)
        disconnect();
    else
        flush();
}

static void on_listener(struct watch *watch, uint32_t events) {
    int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    disconnect();
    connection = (struct watch){.fd = fd, .ready = on_packet};
    flush();
}

void core_listen(int fd, const struct core_handlers *given) {
    static struct watch listener = {.ready = on_listener};
    handlers = given;
    listener.fd = fd;
    packet_queue_init(&outgoing);
    if (watch_set(&listener, EPOLLIN) < 0)
        abort();
}
