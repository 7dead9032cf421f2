/* Tasks: coroutines on the event loop, each with a stack of its own. One task or callback runs at a
 * time, so nothing changes under a task except while it waits.
 *
 * There is one way to cancel a task. It binds itself to a `struct cancellation`, and once that has
 * a cause, each of its waits fails with -ESHUTDOWN. A wait is never cut short, so a step that
 * fails in this way may have taken effect. */
#pragma once

#include <stdbool.h>

#include "lib/failure.h"

/* Marks a function that only a task may call. */
#define WAITS

/* For a step whose failure changes nothing. */
#define IGNORED (&(struct failure){0})

struct task;
struct trace;

struct cancellation {
    const char *cause; /* NULL until it is cancelled */
};

/* Runs it up to its first wait. So `argument` may point to the caller's stack, if the task copies
 * it first. */
void task_start(void (*run)(void *argument), void *argument);
/* Lets the tasks that were woken go on. The loop calls this after each event. */
void tasks_run(void);

/* NULL outside a task. */
struct task *task_current(void);
/* NULL unbinds it. */
void task_bind(const struct cancellation *cancellation);
WAITS int task_check(struct failure *failure);
WAITS bool task_is_cancelled(void);

/* Where the current task keeps its trace, for lib/trace.h. */
struct trace **task_trace(void);

/* What lib/wait.h is made of. */
WAITS void task_suspend(void);
void task_wake(struct task *task);
