/* mayfly-preview: the HTTP proxy between browsers and the servers in sessions.
 *
 * It has no files and no network, and can connect to nothing. The core gives it its listener, and a
 * connection for each request. It has no credential but what its visitors show. */
#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/egress/confine.h"
#include "lib/log.h"
#include "lib/packet.h"
#include "lib/text.h"
#include "mayfly/egress_protocol.h"
#include "services/preview/settings.h"
#include "services/preview/visit.h"

#define VISITS_MAX 2048
/* Then the others get their turn. */
#define STEPS_AT_ONCE 32
/* When all the visitors are busy, or the host is short of descriptors. */
#define REST (100 * MILLISECOND)

static const int calls[] = {
    SCMP_SYS(epoll_wait),
    SCMP_SYS(epoll_ctl), /* its loop */
    SCMP_SYS(accept4),
    SCMP_SYS(shutdown), /* visitors' connections */
    SCMP_SYS(sysinfo),  /* qsort asks how much memory there is */
    -1,
};

static struct watch core, listener = {.fd = -1};
static struct packet_queue to_core;
static struct link visits = LIST_INITIALIZER(visits);
static size_t visit_count, sockets_asked;
static uint64_t rests_until;

static void drop(struct visit *visit) {
    visit_free(visit);
    visit_count--;
}

/* Or strangers could hold every connection, by sending a byte now and then. */
static bool make_room(void) {
    LIST_FOR_EACH (struct visit, visit, &visits, link) {
        if (visit_is_idle(visit)) {
            drop(visit);
            return true;
        }
    }
    return false;
}

static void on_listener(struct watch *watch, uint32_t events) {
    bool has_room = visit_count < VISITS_MAX || make_room();
    int socket = has_room ? accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
    if (socket >= 0) {
        list_append(&visits, &visit_new(socket)->link);
        visit_count++;
    } else if (!has_room || (errno != EAGAIN && errno != ECONNABORTED)) {
        rests_until = monotonic_now() + REST;
    }
}

static void configure(const json_t *order, int *given) {
    if (!settings_adopt(order))
        log_error("[previews]: the proxy cannot use the certificate and its key");
    else if (listener.fd < 0)
        listener = (struct watch){.fd = take_fd(given), .ready = on_listener};
}

/* Any of the core's sockets is as good as another. */
static void hand_out(int *socket) {
    sockets_asked -= sockets_asked > 0;
    LIST_FOR_EACH (struct visit, visit, &visits, link) {
        if (!visit->wants_core)
            continue;
        if (*socket >= 0)
            visit_join(visit, take_fd(socket));
        else
            visit_refuse(visit, 503, "this host has too many previews open; try again");
        return;
    }
}

static void on_core(struct watch *watch, uint32_t events) {
    AUTO_JSON json_t *order = NULL;
    struct message_fds files = {0};
    int result = packet_receive(watch->fd, PACKET_BYTES_MAX, &order, &files);
    if (result < 0 && result != -EAGAIN)
        _exit(EXIT_SUCCESS);
    AUTO_CLOSE int given = files.count > 0 ? files.fds[0] : -1;
    if (equal(json_get_string(order, "op"), "configure"))
        configure(order, &given);
    else if (equal(json_get_string(order, "op"), "socket"))
        hand_out(&given);
}

/* Returns when the loop must next turn. */
static uint64_t advance(void) {
    uint64_t now = monotonic_now(), next = now < rests_until ? rests_until : UINT64_MAX;
    size_t waiting = 0;
    LIST_FOR_EACH (struct visit, visit, &visits, link) {
        for (int i = 0; i < STEPS_AT_ONCE && visit->has_more && !visit->is_over; i++)
            visit->has_more = visit->stage(visit);
        if (visit->is_over || now >= visit->deadline) {
            drop(visit);
            continue;
        }
        waiting += visit->wants_core;
        next = MIN(next, visit->has_more ? now : visit->deadline);
    }
    for (; sockets_asked < waiting; sockets_asked++)
        packet_push(&to_core, json_pack("{s:s}", "op", "connect"), NULL);
    if (packet_flush(&to_core, core.fd) < 0)
        _exit(EXIT_SUCCESS);
    watch_set(&core, EPOLLIN | (to_core.count > 0 ? EPOLLOUT : 0));
    if (listener.fd >= 0)
        watch_set(&listener, now < rests_until ? 0 : EPOLLIN);
    return next;
}

int main(void) {
    prctl(PR_SET_NAME, "mayfly-preview");
    prctl(PR_SET_DUMPABLE, 0);
    signal(SIGPIPE, SIG_IGN);
    json_setup();
    packet_queue_init(&to_core);
    core = (struct watch){.fd = SERVICE_SOCKET_FD, .ready = on_core};
    if (fcntl(core.fd, F_SETFL, O_NONBLOCK) < 0 || poller_init() < 0)
        return EXIT_FAILURE;
    confine(calls);
    packet_push(&to_core, json_pack("{s:s}", "op", "hello"), NULL);
    for (;;) {
        poller_wait(milliseconds_until(advance()));
        poller_dispatch();
    }
}
