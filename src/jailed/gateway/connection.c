#include "jailed/gateway/connection.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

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

static struct link passages = LIST_INITIALIZER(passages);
static size_t count;
static struct watch listener;

bool passage_enter(struct passage *passage, passage_stage *stage) {
    passage->stage = stage;
    passage->wake_at = 0;
    return passage->has_more = true;
}

bool passage_finish(struct passage *passage) {
    return passage->is_over = true;
}

bool passage_reset(struct passage *passage) {
    const struct linger none = {true, 0};
    setsockopt(passage->guest.watch.fd, SOL_SOCKET, SO_LINGER, &none, sizeof none);
    setsockopt(passage->upstream.watch.fd, SOL_SOCKET, SO_LINGER, &none, sizeof none);
    return passage_finish(passage);
}

bool passage_has_waited(struct passage *passage, uint64_t patience) {
    passage->wake_at = passage->wake_at ?: monotonic_now() + patience;
    return monotonic_now() >= passage->wake_at;
}

void passage_report(const struct passage *passage, const char *reason) {
    core_tell(json_pack("{s:s, s:s, s:i, s:s}", "op", "refused", "host", passage->host, "port",
                        passage->port, "reason", reason));
}

size_t passage_room(struct passage *passage, enum direction direction) {
    const struct side *source = direction == OUTWARDS ? &passage->guest : &passage->upstream;
    uint64_t room = meter_room(direction);
    if (room == 0 && !passage->is_over &&
        ((direction == OUTWARDS && passage->upstream.output.size > 0) ||
         recv(source->watch.fd, &(char){0}, 1, MSG_PEEK) > 0)) {
        passage_report(passage, direction == OUTWARDS ? "egress-limit" : "download-limit");
        passage_reset(passage);
    }
    /* With nothing waiting, a read can still find the end. */
    return passage->is_over ? 0 : MAX(room, 1);
}

static void on_side(struct watch *watch, uint32_t events) {
    CONTAINER_OF(watch, struct side, watch)->passage->has_more = true;
}

static void open_side(struct passage *passage, struct side *side, int socket) {
    *side = (struct side){{.fd = socket, .ready = on_side}, passage, .pipe = {-1, -1}};
    if (socket < 0)
        return;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEP_ALIVE_S}, sizeof(int));
    if (watch_set(&side->watch, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET) < 0)
        passage_reset(passage);
}

static void close_side(struct side *side) {
    SSL_free(side->tls);
    watch_close(&side->watch);
    buffer_free(&side->input);
    buffer_free(&side->output);
    close_fd(&side->pipe[0]);
    close_fd(&side->pipe[1]);
}

static void free_passage(struct passage *passage) {
    /* Before the guest can learn of the end, and ask what it has used. */
    meters_report(true);
    close_side(&passage->guest);
    close_side(&passage->upstream);
    exchange_free(passage->exchange);
    free(passage->refusal);
    list_remove(&passage->link);
    free(passage);
    count--;
    watch_set(&listener, EPOLLIN);
}

static void on_decision(void *userdata, const json_t *decision, int socket) {
    struct passage *passage = userdata;
    open_side(passage, &passage->upstream, socket);
    if (socket < 0) {
        opening_refuse(passage, decision ? json_get_integer(decision, "status") : 503,
                       json_get_string(decision, "refusal") ?: CORE_IS_AWAY);
        return;
    }
    address_parse(json_get_string(decision, "address") ?: "", &passage->address);
    passage->meter = meter_open(passage->host, passage->port);
    passage_enter(passage, opening_inspect);
}

/* An address that stands for no name is put to the core as it is. With too many open, the next
 * wait. */
static void on_listener(struct watch *watch, uint32_t events) {
    struct sockaddr_in wanted = {0};
    AUTO_CLOSE int socket = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0 ||
        getsockname(socket, (struct sockaddr *)&wanted, &(socklen_t){sizeof wanted}) < 0)
        return;
    struct passage *passage = NEW(struct passage);
    const char *name = names_find(ntohl(wanted.sin_addr.s_addr));
    snprintf(passage->host, sizeof passage->host, "%s", name ?: inet_ntoa(wanted.sin_addr));
    passage->port = ntohs(wanted.sin_port);
    passage->sniffer.is_on_the_web = passage->port == 80 || passage->port == 443;
    open_side(passage, &passage->upstream, -1);
    open_side(passage, &passage->guest, take_fd(&socket));
    list_append(&passages, &passage->link);
    if (++count == GATEWAY_CONNECTIONS_MAX)
        watch_set(watch, 0);
    if (equal(passage->host, GATEWAY_ADDRESS) && passage->port == DNS_PORT)
        passage_enter(passage, resolver_serve);
    else
        core_ask(json_pack("{s:s, s:s, s:i}", "op", "connect", "host", passage->host, "port",
                           passage->port),
                 on_decision, passage);
}

void passages_listen(int fd) {
    listener = (struct watch){.fd = fd, .ready = on_listener};
    if (watch_set(&listener, EPOLLIN) < 0)
        abort();
}

void passages_close(const char *host, unsigned port) {
    LIST_FOR_EACH (struct passage, passage, &passages, link)
        if (passage->meter && passage->port == port && equal(passage->host, host))
            passage_reset(passage);
}

void passages_close_within(const json_t *ranges) {
    struct range range;
    for (size_t i = 0; i < json_array_size(ranges) && count > 0; i++) {
        if (!range_parse(json_string_value(json_array_get(ranges, i)) ?: "", &range))
            continue;
        LIST_FOR_EACH (struct passage, passage, &passages, link)
            if (passage->meter && range_has(&range, &passage->address))
                passage_reset(passage);
    }
}

uint64_t passages_advance(void) {
    uint64_t now = monotonic_now(), next = UINT64_MAX;
    LIST_FOR_EACH (struct passage, passage, &passages, link) {
        if (!passage->stage)
            continue;
        passage->has_more |= passage->wake_at && now >= passage->wake_at;
        for (int i = 0;
             i < STEPS_AT_ONCE && passage->stage && passage->has_more && !passage->is_over; i++)
            passage->has_more = passage->stage(passage);
        if (!passage->stage)
            continue;
        if (passage->is_over)
            free_passage(passage);
        else
            next = MIN(next, passage->has_more ? now : passage->wake_at ?: UINT64_MAX);
    }
    return next;
}
