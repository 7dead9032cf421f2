#include "lib/loop.h"

#include <stdlib.h>
#include <string.h>

#include "lib/log.h"
#include "lib/task.h"

static sd_event *event_loop;

int loop_init(void) {
    return sd_event_new(&event_loop);
}

sd_event *loop(void) {
    return event_loop;
}

int loop_run(void) {
    int code = -EIO;
    do
        tasks_run();
    while (sd_event_get_state(event_loop) != SD_EVENT_FINISHED &&
           sd_event_run(event_loop, UINT64_MAX) >= 0);
    sd_event_get_exit_code(event_loop, &code);
    return code;
}

static int on_deferred(sd_event_source *source, void *userdata) {
    struct timer *timer = userdata;
    timer_stop(timer);
    timer->expired(timer);
    return 0;
}

static int on_time(sd_event_source *source, uint64_t now, void *userdata) {
    return on_deferred(source, userdata);
}

void timer_start(struct timer *timer, uint64_t delay, void (*expired)(struct timer *timer)) {
    timer_stop(timer);
    timer->expired = expired;
    /* The default accuracy is a quarter of a second. */
    int result = delay == 0
                     ? sd_event_add_defer(event_loop, &timer->source, on_deferred, timer)
                     : sd_event_add_time(event_loop, &timer->source, CLOCK_MONOTONIC,
                                         monotonic_now() + delay, MILLISECOND, on_time, timer);
    if (result < 0) {
        log_error("cannot start a timer: %s", strerror(-result));
        abort();
    }
}

bool timer_is_running(const struct timer *timer) {
    return timer->source != NULL;
}

void timer_stop(struct timer *timer) {
    timer->source = sd_event_source_disable_unref(timer->source);
}
