/* The core's one event loop, and timers on it. Nothing that runs on the loop may block. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

#include "lib/clock.h"

int loop_init(void);
sd_event *loop(void);
/* Until sd_event_exit, whose code it returns. */
int loop_run(void);

/* A zeroed timer is stopped. Its callback finds its owner with CONTAINER_OF. */
struct timer {
    sd_event_source *source;
    void (*expired)(struct timer *timer);
};

/* Calls `expired` once, after `delay`, in place of any earlier plan. A delay of zero means after
 * the current callback returns. */
void timer_start(struct timer *timer, uint64_t delay, void (*expired)(struct timer *timer));
bool timer_is_running(const struct timer *timer);
/* Also releases the timer's memory. */
void timer_stop(struct timer *timer);
