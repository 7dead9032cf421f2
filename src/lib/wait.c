#include "lib/wait.h"

#include <sys/epoll.h>

#include "lib/json.h"
#include "lib/loop.h"

#define RETRY_PERIOD (10 * MILLISECOND)

struct waiter {
    struct link link;
    struct task *task;
    struct timer timer;
    bool has_timed_out;
};

struct sleeper {
    struct timer timer;
    struct task *task;
};

struct offloaded {
    struct job job;
    int (*run)(void *argument, struct failure *failure);
    void *argument;
    int result;
    struct failure failure;
    struct future done;
};

struct group {
    void (*run)(void *argument, size_t index);
    void *argument;
    size_t started, running;
    struct wait_queue finished;
};

void future_set_json(void *userdata, json_t *value, const struct failure *failure) {
    struct future *future = userdata;
    future->is_set = true;
    future->value = json_incref(value);
    if (failure)
        future->failure = *failure;
    if (future->waiter)
        task_wake(future->waiter);
}

void future_set(void *future, const struct failure *failure) {
    future_set_json(future, NULL, failure);
}

int future_take(struct future *future, json_t **ret_value, struct failure *failure) {
    if (!future->is_set) {
        future->waiter = task_current();
        task_suspend();
    }
    AUTO_JSON json_t *value = future->value;
    if (future->failure.error)
        *failure = future->failure;
    else if (ret_value)
        *ret_value = json_incref(value);
    return future->failure.error;
}

int future_await(struct future *future, json_t **ret_value, struct failure *failure) {
    AUTO_JSON json_t *value = NULL;
    int taken = future_take(future, &value, failure), result = task_check(failure) ?: taken;
    if (result == 0 && ret_value)
        *ret_value = json_incref(value);
    return result;
}

static void wait_in(struct wait_queue *queue, struct waiter *waiter) {
    if (!queue->waiters.next)
        list_init(&queue->waiters);
    list_append(&queue->waiters, &waiter->link);
    task_suspend();
}

void wait_queue_wait(struct wait_queue *queue) {
    // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): whoever wakes it unlinks it.
    wait_in(queue, &(struct waiter){.task = task_current()});
}

static void on_impatience(struct timer *timer) {
    struct waiter *waiter = CONTAINER_OF(timer, struct waiter, timer);
    if (!waiter->link.next)
        return;
    waiter->has_timed_out = true;
    list_remove(&waiter->link);
    task_wake(waiter->task);
}

bool wait_queue_wait_for(struct wait_queue *queue, uint64_t patience) {
    struct waiter waiter = {.task = task_current()};
    timer_start(&waiter.timer, patience, on_impatience);
    wait_in(queue, &waiter);
    timer_stop(&waiter.timer);
    // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): likewise.
    return !waiter.has_timed_out;
}

bool wait_queue_wake_one(struct wait_queue *queue) {
    if (!queue->waiters.next || list_is_empty(&queue->waiters))
        return false;
    struct waiter *waiter = CONTAINER_OF(queue->waiters.next, struct waiter, link);
    list_remove(&waiter->link);
    task_wake(waiter->task);
    return true;
}

void wait_queue_wake_all(struct wait_queue *queue) {
    while (wait_queue_wake_one(queue))
        continue;
}

void semaphore_take(struct semaphore *semaphore, unsigned most) {
    if (semaphore->taken < most)
        semaphore->taken++;
    else
        wait_queue_wait(&semaphore->queue);
}

void semaphore_give(struct semaphore *semaphore) {
    if (!wait_queue_wake_one(&semaphore->queue))
        semaphore->taken--;
}

static void on_time(struct timer *timer) {
    task_wake(CONTAINER_OF(timer, struct sleeper, timer)->task);
}

int task_sleep(uint64_t delay, struct failure *failure) {
    struct sleeper sleeper = {.task = task_current()};
    timer_start(&sleeper.timer, delay, on_time);
    task_suspend();
    return task_check(failure);
}

static int on_readable(sd_event_source *source, int fd, uint32_t events, void *queue) {
    wait_queue_wake_all(queue);
    return 0;
}

/* It fails only while the kernel is short of memory. */
WAITS static sd_event_source *watch(int fd, struct wait_queue *queue) {
    sd_event_source *source;
    while (sd_event_add_io(loop(), &source, fd, EPOLLIN, on_readable, queue) < 0)
        task_sleep(RETRY_PERIOD, IGNORED);
    return source;
}

void task_await_readable(int fd) {
    struct wait_queue queue = {0};
    sd_event_source *source = watch(fd, &queue);
    wait_queue_wait(&queue);
    sd_event_source_disable_unref(source);
}

bool task_await_readable_for(int fd, uint64_t patience) {
    struct wait_queue queue = {0};
    sd_event_source *source = watch(fd, &queue);
    bool is_readable = wait_queue_wait_for(&queue, patience);
    sd_event_source_disable_unref(source);
    return is_readable;
}

static void run_offloaded(struct job *job) {
    struct offloaded *work = CONTAINER_OF(job, struct offloaded, job);
    work->result = work->run(work->argument, &work->failure);
}

static void on_offloaded(struct job *job) {
    struct offloaded *work = CONTAINER_OF(job, struct offloaded, job);
    work->failure.error = work->result;
    future_set(&work->done, work->result < 0 ? &work->failure : NULL);
}

int task_offload(job_submitter *submit, int (*run)(void *argument, struct failure *failure),
                 void *argument, struct failure *failure) {
    struct offloaded work = {.run = run, .argument = argument};
    submit(&work.job, run_offloaded, on_offloaded);
    return future_await(&work.done, NULL, failure);
}

static void run_member(void *userdata) {
    struct group *group = userdata;
    group->run(group->argument, group->started++);
    if (--group->running == 0)
        wait_queue_wake_all(&group->finished);
}

void tasks_for_each(size_t count, void (*run)(void *argument, size_t index), void *argument) {
    struct group group = {run, argument, .running = count};
    for (size_t i = 0; i < count; i++)
        task_start(run_member, &group);
    if (group.running > 0)
        wait_queue_wait(&group.finished);
}
