/* A thin layer over epoll, for the programs that link no event library. One per process. */
#pragma once

#include <stdint.h>
#include <sys/epoll.h>

struct watch {
    int fd;
    uint32_t events; /* zero: not in the poller, so not even a hang-up is reported */
    void (*ready)(struct watch *watch, uint32_t events);
};

int poller_init(void);

/* Changes what a watch waits for. */
int watch_set(struct watch *watch, uint32_t events);
/* Stops watching and closes the descriptor. The watch may then be freed, even from a callback. */
void watch_close(struct watch *watch);

/* Two steps, so that a caller can hold a lock for the second alone. */
void poller_wait(int timeout_ms);
void poller_dispatch(void);
