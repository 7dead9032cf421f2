#include "jailed/gateway/listener.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "jailed/gateway/core.h"
#include "jailed/gateway/exchange.h"
#include "jailed/gateway/names.h"
#include "jailed/gateway/opening.h"
#include "jailed/gateway/resolver.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/text.h"
#include "mayfly/egress_protocol.h"
#include "mayfly/guest_link.h"

/* Then the others get their turn. */
#define STEPS_AT_ONCE 16
#define KEEP_ALIVE_S 60

static struct link connections = LIST_INITIALIZER(connections);
static size_t count;
static struct watch listener;

static void on_side(struct watch *watch, uint32_t events) {
    struct connection *connection = CONTAINER_OF(watch, struct side, watch)->owner;
    connection->has_more = true;
}

static void open_side(struct connection *connection, struct side *side, int socket) {
    *side = (struct side){{.fd = socket, .ready = on_side}, connection, .pipe = {-1, -1}};
    if (socket < 0)
        return;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEP_ALIVE_S}, sizeof(int));
    if (watch_set(&side->watch, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET) < 0)
        connection_reset(connection);
}

static void close_side(struct side *side) {
    SSL_free(side->tls);
    watch_close(&side->watch);
    buffer_free(&side->input);
    buffer_free(&side->output);
    close_fd(&side->pipe[0]);
    close_fd(&side->pipe[1]);
}

static void free_connection(struct connection *connection) {
    /* Before the guest can learn of the end, and ask what it has used. */
    meters_report(true);
    close_side(&connection->guest);
    close_side(&connection->upstream);
    exchange_free(connection->exchange);
    free(connection->refusal);
    list_remove(&connection->link);
    free(connection);
    count--;
    watch_set(&listener, EPOLLIN);
}

static void on_decision(void *userdata, const json_t *decision, int socket) {
    struct connection *connection = userdata;
    open_side(connection, &connection->upstream, socket);
    if (socket < 0) {
        opening_refuse(connection, decision ? json_get_integer(decision, "status") : 503,
                       json_get_string(decision, "refusal") ?: CORE_IS_AWAY);
        return;
    }
    address_parse(json_get_string(decision, "address") ?: "", &connection->address);
    connection->meter = meter_open(connection->host, connection->port);
    connection_enter(connection, opening_inspect);
}

/* An address that stands for no name is put to the core as it is. With too many open, the next
 * wait. */
static void on_listener(struct watch *watch, uint32_t events) {
    struct sockaddr_in wanted = {0}, guest = {0};
    AUTO_CLOSE int socket = accept4(watch->fd, (struct sockaddr *)&guest,
                                    &(socklen_t){sizeof guest}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0 ||
        getsockname(socket, (struct sockaddr *)&wanted, &(socklen_t){sizeof wanted}) < 0)
        return;
    struct connection *connection = NEW(struct connection);
    const char *name = names_find(ntohl(wanted.sin_addr.s_addr));
    snprintf(connection->host, sizeof connection->host, "%s", name ?: inet_ntoa(wanted.sin_addr));
    connection->port = ntohs(wanted.sin_port);
    connection->guest_port = ntohs(guest.sin_port);
    connection->sniffer.is_on_the_web = connection->port == 80 || connection->port == 443;
    open_side(connection, &connection->upstream, -1);
    open_side(connection, &connection->guest, take_fd(&socket));
    list_append(&connections, &connection->link);
    if (++count == GATEWAY_CONNECTIONS_MAX)
        watch_set(watch, 0);
    if (equal(connection->host, GATEWAY_ADDRESS) && connection->port == DNS_PORT)
        connection_enter(connection, resolver_serve);
    else
        core_ask(json_pack("{s:s, s:s, s:i, s:i}", "op", "connect", "host", connection->host,
                           "port", connection->port, "guest_port", connection->guest_port),
                 on_decision, connection);
}

void connections_listen(int fd) {
    listener = (struct watch){.fd = fd, .ready = on_listener};
    if (watch_set(&listener, EPOLLIN) < 0)
        abort();
}

void connections_close(const char *host, unsigned port) {
    LIST_FOR_EACH (struct connection, connection, &connections, link)
        if (connection->meter && connection->port == port && equal(connection->host, host))
            connection_reset(connection);
}

void connections_close_within(const json_t *ranges) {
    struct range range;
    for (size_t i = 0; i < json_array_size(ranges) && count > 0; i++) {
        if (!range_parse(json_string_value(json_array_get(ranges, i)) ?: "", &range))
            continue;
        LIST_FOR_EACH (struct connection, connection, &connections, link)
            if (connection->meter && range_has(&range, &connection->address))
                connection_reset(connection);
    }
}

uint64_t connections_advance(void) {
    uint64_t now = monotonic_now(), next = UINT64_MAX;
    LIST_FOR_EACH (struct connection, connection, &connections, link) {
        if (!connection->stage)
            continue;
        connection->has_more |= connection->wake_at && now >= connection->wake_at;
        for (int i = 0;
             i < STEPS_AT_ONCE && connection->stage && connection->has_more && !connection->is_over;
             i++)
            connection->has_more = connection->stage(connection);
        if (!connection->stage)
            continue;
        if (connection->is_over)
            free_connection(connection);
        else
            next = MIN(next, connection->has_more ? now : connection->wake_at ?: UINT64_MAX);
    }
    return next;
}
