/* What a task can wait for. Each function that returns an int fails if the task is cancelled. */
#pragma once

#include <jansson.h>

#include "lib/task.h"
#include "lib/workers.h"

/* A result that is yet to come. It starts zeroed, and is set once. */
struct future {
    struct task *waiter;
    bool is_set;
    json_t *value;
    struct failure failure;
};

/* Both have the form of a callback. `failure` is NULL after a success. */
void future_set(void *future, const struct failure *failure);
void future_set_json(void *future, json_t *value, const struct failure *failure);
/* `ret_value` may be NULL. It gets a new reference, on success. */
WAITS int future_await(struct future *future, json_t **ret_value, struct failure *failure);
/* The same for a step that must be seen to its end: the task's cancellation does not fail it. */
WAITS int future_take(struct future *future, json_t **ret_value, struct failure *failure);

/* Calls a function whose last two parameters are a callback like future_set_json and its userdata,
 * and waits for that callback. */
#define AWAIT(ret_value, failure, function, ...)          \
    ({                                                    \
        struct future awaited = {0};                      \
        function(__VA_ARGS__, future_set_json, &awaited); \
        future_await(&awaited, ret_value, failure);       \
    })

/* Tasks that wait for the same thing, in the order in which they came. It starts zeroed. */
struct wait_queue {
    struct link waiters;
};

WAITS void wait_queue_wait(struct wait_queue *queue);
/* Returns whether it was woken in time. */
WAITS bool wait_queue_wait_for(struct wait_queue *queue, uint64_t patience);
/* Returns whether there was one. */
bool wait_queue_wake_one(struct wait_queue *queue);
void wait_queue_wake_all(struct wait_queue *queue);

/* Lets at most so many tasks through at once. It starts zeroed. */
struct semaphore {
    unsigned taken;
    struct wait_queue queue;
};

WAITS void semaphore_take(struct semaphore *semaphore, unsigned most);
void semaphore_give(struct semaphore *semaphore);

WAITS int task_sleep(uint64_t delay, struct failure *failure);
/* Or until it hangs up. */
WAITS void task_await_readable(int fd);
/* Returns whether it was so in time. */
WAITS bool task_await_readable_for(int fd, uint64_t patience);

/* Runs blocking work on a worker. `submit` is one of those in lib/workers.h. */
WAITS int task_offload(job_submitter *submit, int (*run)(void *argument, struct failure *failure),
                       void *argument, struct failure *failure);

/* Runs a task for each index below `count`, and waits for them all. */
WAITS void tasks_for_each(size_t count, void (*run)(void *argument, size_t index), void *argument);
