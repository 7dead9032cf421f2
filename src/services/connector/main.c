/* mayfly-connector: makes every upstream connection, under a uid that the host's firewall knows. It
 * hears only from the core, and passes on no byte of any connection. */
#include <ares.h>
#include <fcntl.h>
#include <seccomp.h>
#include <sys/prctl.h>

#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/egress/confine.h"
#include "lib/packet.h"
#include "lib/poller.h"
#include "mayfly/egress_protocol.h"
#include "services/connector/dial.h"

static const int calls[] = {
    SCMP_SYS(epoll_wait),
    SCMP_SYS(epoll_ctl), /* its loop */
    SCMP_SYS(socket),
    SCMP_SYS(connect),
    SCMP_SYS(fcntl),
    SCMP_SYS(writev), /* queries and connections */
    SCMP_SYS(bind),   /* netlink, for the host's own addresses */
    SCMP_SYS(openat),
    SCMP_SYS(newfstatat),
    SCMP_SYS(fstat),
    SCMP_SYS(lseek),
    SCMP_SYS(uname), /* resolv.conf and hosts */
    -1,
};

static struct watch core;
static struct packet_queue replies;

static void flush(void) {
    if (packet_flush(&replies, core.fd) < 0)
        _exit(EXIT_SUCCESS);
    watch_set(&core, EPOLLIN | (replies.count > 0 ? EPOLLOUT : 0));
}

static void on_dialled(const json_t *request, json_t *reply, int socket) {
    json_object_set(reply, "id", json_object_get(request, "id"));
    packet_push(&replies, reply, &(struct message_fds){{socket}, socket >= 0});
}

static void on_core(struct watch *watch, uint32_t events) {
    AUTO_JSON json_t *request = NULL;
    int result = packet_receive(watch->fd, PACKET_BYTES_MAX, &request, NULL);
    if (result == 0)
        dial_begin(request, on_dialled);
    else if (result != -EAGAIN)
        _exit(EXIT_SUCCESS);
}

int main(void) {
    prctl(PR_SET_NAME, "mayfly-connect");
    json_setup();
    packet_queue_init(&replies);
    core = (struct watch){.fd = SERVICE_SOCKET_FD, .ready = on_core};
    if (fcntl(core.fd, F_SETFL, O_NONBLOCK) < 0 || poller_init() < 0 ||
        ares_library_init(ARES_LIB_INIT_ALL) != ARES_SUCCESS)
        return EXIT_FAILURE;
    confine(calls);
    for (;;) {
        uint64_t next = dials_advance();
        flush();
        poller_wait(milliseconds_until(next));
        poller_dispatch();
    }
}
