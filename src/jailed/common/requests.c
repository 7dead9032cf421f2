#include "jailed/common/requests.h"

#include <poll.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "jailed/common/report.h"
#include "lib/macros.h"
#include "lib/poller.h"

static struct watch connection = {.fd = -1};
static void (*serve_request)(const struct vmm_request *request, const struct message_fds *files);
static bool has_served;

static void disconnect(void) {
    report_to(-1);
    watch_close(&connection);
}

static void on_request(struct watch *watch, uint32_t events) {
    struct vmm_request request;
    struct message_fds files;
    if (message_receive(watch->fd, &request, sizeof request, &files) < 0) {
        if (!has_served)
            stop("the core left before it asked for a guest");
        disconnect(); /* the guest runs on, and the next core will connect */
        return;
    }
    if (request.version != VMM_PROTOCOL_VERSION)
        stop("the core speaks protocol %u, and this sandbox %d", request.version,
             VMM_PROTOCOL_VERSION);
    has_served = true;
    serve_request(&request, &files);
    report_done();
}

static void on_listener(struct watch *watch, uint32_t events) {
    int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    disconnect();
    connection = (struct watch){.fd = fd, .ready = on_request};
    report_to(fd);
    must(watch_set(&connection, EPOLLIN), "epoll_ctl");
}

static struct watch listener = {.fd = VMM_CONTROL_FD, .ready = on_listener};

void requests_serve_alone(void) {
    struct pollfd waits[] = {{connection.fd, POLLIN}, {listener.fd, POLLIN}};
    if (poll(waits, ARRAY_SIZE(waits), -1) <= 0)
        return;
    if (waits[0].revents)
        on_request(&connection, EPOLLIN);
    else
        on_listener(&listener, EPOLLIN);
}

void requests_listen(void (*serve)(const struct vmm_request *request,
                                   const struct message_fds *files)) {
    serve_request = serve;
    must(poller_init(), "epoll_create");
    must(watch_set(&listener, EPOLLIN), "epoll_ctl");
}
