#include "guest-agent/ports.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"

#define BACKLOG_MAX (256 * KIB)

/* Each direction ends by itself, with an END frame or a shutdown. */
struct tunnel {
    struct watch server;
    struct connection *connection;
    struct buffer backlog;
    uint16_t port;
    bool is_ipv6, is_connected;
    bool caller_has_ended, is_shut, server_has_ended;
};

static void on_server(struct watch *watch, uint32_t events);

/* A server that listens on "localhost" may have taken either address. */
static void dial(struct tunnel *tunnel) {
    const struct sockaddr_in ipv4 = {AF_INET, htons(tunnel->port), {htonl(INADDR_LOOPBACK)}};
    const struct sockaddr_in6 ipv6 = {AF_INET6, htons(tunnel->port), .sin6_addr = in6addr_loopback};
    int fd =
        socket(tunnel->is_ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    (void)connect(fd,
                  tunnel->is_ipv6 ? (const struct sockaddr *)&ipv6 : (const struct sockaddr *)&ipv4,
                  tunnel->is_ipv6 ? sizeof ipv6 : sizeof ipv4);
    tunnel->server = (struct watch){.fd = fd, .ready = on_server};
    tunnel->connection->broken = watch_set(&tunnel->server, EPOLLOUT) < 0;
}

static void on_dialled(struct tunnel *tunnel, uint32_t events) {
    struct failure failure;
    tunnel->is_connected = !(events & (EPOLLERR | EPOLLHUP));
    if (tunnel->is_connected) {
        connection_reply(tunnel->connection, json_object());
        return;
    }
    watch_close(&tunnel->server);
    if (tunnel->is_ipv6) {
        fail(&failure, -EBUSY, "nothing in the guest listens on port %u", tunnel->port);
        connection_refuse(tunnel->connection, &failure);
    } else {
        tunnel->is_ipv6 = true;
        dial(tunnel);
    }
}

static void on_server(struct watch *watch, uint32_t events) {
    static char piece[AGENT_DATA_MAX];
    struct tunnel *tunnel = CONTAINER_OF(watch, struct tunnel, server);
    if (!tunnel->is_connected) {
        on_dialled(tunnel, events);
        return;
    }
    ssize_t size = watch->events & EPOLLIN ? read(watch->fd, piece, sizeof piece) : -1;
    if (size > 0) {
        frame_append_data(&tunnel->connection->output, piece, size);
    } else if (watch->events & EPOLLIN && (size == 0 || errno != EAGAIN)) {
        frame_append(&tunnel->connection->output, &(struct frame){.kind = FRAME_END});
        tunnel->server_has_ended = true;
    }
}

static void receive(struct connection *connection, const struct frame *frame) {
    struct tunnel *tunnel = connection->state;
    buffer_append(&tunnel->backlog, frame->data, frame->size);
    tunnel->caller_has_ended |= frame->kind == FRAME_END;
}

/* What a server that has gone cannot take is dropped. The core closes once both ends have ended. */
static void advance(struct connection *connection) {
    struct tunnel *tunnel = connection->state;
    if (!tunnel->is_connected)
        return;
    if (buffer_write(&tunnel->backlog, tunnel->server.fd) < 0)
        buffer_consume(&tunnel->backlog, tunnel->backlog.size);
    if (tunnel->caller_has_ended && tunnel->backlog.size == 0 && !tunnel->is_shut) {
        tunnel->is_shut = true;
        shutdown(tunnel->server.fd, SHUT_WR);
        connection_reply(connection, json_object());
    }
    connection->paused = tunnel->backlog.size >= BACKLOG_MAX;
    bool may_read = !tunnel->server_has_ended && connection->output.size < AGENT_DATA_MAX;
    watch_set(&tunnel->server,
              (may_read ? EPOLLIN : 0) | (tunnel->backlog.size > 0 ? EPOLLOUT : 0));
}

static void end(struct connection *connection) {
    struct tunnel *tunnel = connection->state;
    watch_close(&tunnel->server);
    buffer_free(&tunnel->backlog);
    free(tunnel);
}

void operation_tunnel(struct connection *connection, json_t *request) {
    static const struct conversation conversation = {receive, advance, end};
    struct tunnel *tunnel = NEW(struct tunnel);
    *tunnel = (struct tunnel){.connection = connection, .port = json_get_integer(request, "port")};
    connection_converse(connection, &conversation, tunnel);
    dial(tunnel);
}
