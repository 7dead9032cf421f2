#include "lib/poller.h"

#include "lib/cleanup.h"
#include "lib/macros.h"

static int epoll = -1;

/* Filled by poller_wait, and read by nothing but poller_dispatch. */
static struct epoll_event waited[32];
static int waited_count;

/* The batch being dispatched, from which a closed watch is struck. */
static struct epoll_event *batch;
static int batch_size;

int poller_init(void) {
    close_fd(&epoll);
    epoll = epoll_create1(EPOLL_CLOEXEC);
    return epoll < 0 ? -errno : 0;
}

int watch_set(struct watch *watch, uint32_t events) {
    if (events == watch->events)
        return 0;
    int operation = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(epoll, operation, watch->fd, &event) < 0)
        return -errno;
    watch->events = events;
    return 0;
}

void watch_close(struct watch *watch) {
    watch_set(watch, 0);
    close_fd(&watch->fd);
    for (int i = 0; i < batch_size; i++)
        if (batch[i].data.ptr == watch)
            batch[i].data.ptr = NULL;
}

void poller_wait(int timeout_ms) {
    waited_count = epoll_wait(epoll, waited, ARRAY_SIZE(waited), timeout_ms);
}

void poller_dispatch(void) {
    batch = waited;
    batch_size = waited_count;
    for (int i = 0; i < batch_size; i++) {
        struct watch *watch = batch[i].data.ptr;
        if (watch && watch->events)
            watch->ready(watch, batch[i].events);
    }
    batch_size = 0;
}
