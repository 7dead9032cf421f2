#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "core_loop.h"
#include "lib/allocate.h"
#include "lib/loop.h"
#include "lib/wait.h"
#include "lib/workers.h"
#include "stepper.h"
#include "support.h"

/* What a timer's `source` points to. */
struct plan {
    struct link link;
    struct timer *timer;
    uint64_t due;
};

static sd_event *event_loop;
static struct link plans = LIST_INITIALIZER(plans);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long jobs;

int loop_init(void) {
    return sd_event_new(&event_loop);
}

sd_event *loop(void) {
    return event_loop;
}

void timer_start(struct timer *timer, uint64_t delay, void (*expired)(struct timer *timer)) {
    struct plan *plan = NEW(struct plan);
    *plan = (struct plan){.timer = timer, .due = monotonic_now() + delay};
    list_append(&plans, &plan->link);
    timer_stop(timer);
    *timer = (struct timer){(sd_event_source *)plan, expired};
}

bool timer_is_running(const struct timer *timer) {
    return timer->source != NULL;
}

void timer_stop(struct timer *timer) {
    struct plan *plan = (struct plan *)timer->source;
    if (plan)
        list_remove(&plan->link);
    free(plan);
    timer->source = NULL;
}

static bool fire_timer(void) {
    uint64_t now = monotonic_now();
    LIST_FOR_EACH (struct plan, plan, &plans, link) {
        struct timer *timer = plan->timer;
        if (plan->due > now)
            continue;
        timer_stop(timer);
        timer->expired(timer);
        return true;
    }
    return false;
}

int loop_run(void) {
    for (;;)
        program_pause();
}
static long count_jobs(long change) {
    pthread_mutex_lock(&lock);
    long count = jobs += change;
    pthread_mutex_unlock(&lock);
    return count;
}

WRAP(workers_submit);
void __wrap_workers_submit(struct workers *workers, struct job *job, void (*run)(struct job *),
                           void (*done)(struct job *)) {
    count_jobs(1);
    __real_workers_submit(workers, job, run, done);
}

WRAP(submit_short_job);
void __wrap_submit_short_job(struct job *job, void (*run)(struct job *),
                             void (*done)(struct job *)) {
    count_jobs(1);
    __real_submit_short_job(job, run, done);
}

WRAP(submit_long_job);
void __wrap_submit_long_job(struct job *job, void (*run)(struct job *),
                            void (*done)(struct job *)) {
    count_jobs(1);
    __real_submit_long_job(job, run, done);
}

WRAP(submit_lone_job);
void __wrap_submit_lone_job(struct job *job, void (*run)(struct job *),
                            void (*done)(struct job *)) {
    count_jobs(1);
    __real_submit_lone_job(job, run, done);
}

/* For mayfly-storage, which works on threads of this process. */
WRAP(task_await_readable);
void __wrap_task_await_readable(int fd) {
    count_jobs(1);
    __real_task_await_readable(fd);
    count_jobs(-1);
}

/* By this a worker says that it has finished. */
WRAP(eventfd_write);
int __wrap_eventfd_write(int fd, eventfd_t value) {
    pthread_mutex_lock(&lock);
    jobs--;
    int result = __real_eventfd_write(fd, value);
    pthread_mutex_unlock(&lock);
    return result;
}

void core_settle(bool (*others)(void)) {
    for (;;) {
        tasks_run();
        bool has_jobs = count_jobs(0) > 0;
        if (sd_event_run(event_loop, 0) > 0 || fire_timer() || others())
            continue;
        if (!has_jobs && count_jobs(0) == 0)
            return;
        sd_event_run(event_loop, count_jobs(0) > 0 ? MILLISECOND : 0);
    }
}
