#include "lib/task.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "lib/allocate.h"
#include "lib/list.h"
#include "lib/log.h"

#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#define WITH_ASAN(call) call
#else
#define WITH_ASAN(call)
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define WITH_TSAN(call) call
#else
#define WITH_TSAN(call)
#endif

/* Enough for the deepest JSON that jansson takes. Only the pages that are touched cost memory. */
#define STACK_BYTES MIB
#define GUARD_BYTES (64 * KIB)
/* A finished task is kept, so that the next one takes no page faults. */
#define IDLE_MAX 64

struct task {
    struct link link; /* among those that are woken, or idle */
    ucontext_t context;
    const void *stack;
    size_t stack_bytes;
    void *fiber; /* ThreadSanitizer's */
    struct task *caller;
    void (*run)(void *argument); /* NULL once it has finished */
    void *argument;
    const struct cancellation *cancellation;
    struct trace *trace;
};

/* Stands for the loop's own stack. */
static struct task outside;
static struct task *current = &outside, *previous;
static struct link woken = LIST_INITIALIZER(woken), idle = LIST_INITIALIZER(idle);
static size_t idle_count;

/* The sanitizers must be told of each switch. */
static void switch_to(struct task *next) {
    struct task *self = previous = current;
    current = next;
    WITH_ASAN(void *locals);
    WITH_ASAN(__sanitizer_start_switch_fiber(&locals, next->stack, next->stack_bytes));
    WITH_TSAN(self->fiber = __tsan_get_current_fiber());
    WITH_TSAN(__tsan_switch_to_fiber(next->fiber, 0));
    swapcontext(&self->context, &next->context);
    WITH_ASAN(__sanitizer_finish_switch_fiber(locals, &previous->stack, &previous->stack_bytes));
}

static void serve(void) {
    WITH_ASAN(__sanitizer_finish_switch_fiber(NULL, &previous->stack, &previous->stack_bytes));
    for (;;) {
        current->run(current->argument);
        current->run = NULL;
        task_suspend();
    }
}

/* Like any other allocation, it cannot fail. */
static struct task *task_new(void) {
    char *mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping, GUARD_BYTES, PROT_NONE) < 0) {
        log_errno("out of memory, or of vm.max_map_count, for a stack");
        abort();
    }
    struct task *task = NEW(struct task);
    task->stack = mapping + GUARD_BYTES;
    task->stack_bytes = STACK_BYTES;
    getcontext(&task->context);
    task->context.uc_stack = (stack_t){.ss_sp = mapping + GUARD_BYTES, .ss_size = STACK_BYTES};
    makecontext(&task->context, serve, 0);
    /* Or AddressSanitizer would forget at each switch which parts of it are out of bounds. */
    task->context.uc_stack = (stack_t){0};
    WITH_ASAN(__lsan_register_root_region(task->stack, STACK_BYTES));
    WITH_TSAN(task->fiber = __tsan_create_fiber(0));
    return task;
}

static void retire(struct task *task) {
    if (idle_count < IDLE_MAX) {
        list_append(&idle, &task->link);
        idle_count++;
        return;
    }
    /* Its last frames never return, and munmap would leave their bounds to the next mapping. */
    WITH_ASAN(__asan_unpoison_memory_region(task->stack, STACK_BYTES));
    WITH_ASAN(__lsan_unregister_root_region(task->stack, STACK_BYTES));
    WITH_TSAN(__tsan_destroy_fiber(task->fiber));
    munmap((char *)task->stack - GUARD_BYTES, GUARD_BYTES + STACK_BYTES);
    free(task);
}

static void resume(struct task *task) {
    list_remove(&task->link);
    task->caller = current;
    switch_to(task);
    if (!task->run)
        retire(task);
}

void task_start(void (*run)(void *argument), void *argument) {
    struct task *task =
        idle_count > 0 ? CONTAINER_OF(idle.previous, struct task, link) : task_new();
    idle_count -= idle_count > 0;
    task->run = run;
    task->argument = argument;
    task->cancellation = NULL;
    resume(task);
}

void tasks_run(void) {
    for (struct task *task; (task = LIST_FIRST(&woken, struct task, link));)
        resume(task);
}

struct task *task_current(void) {
    return current == &outside ? NULL : current;
}

void task_bind(const struct cancellation *cancellation) {
    current->cancellation = cancellation;
}

struct trace **task_trace(void) {
    return &current->trace;
}

bool task_is_cancelled(void) {
    return current->cancellation && current->cancellation->cause;
}

int task_check(struct failure *failure) {
    return task_is_cancelled() ? fail(failure, -ESHUTDOWN, "%s", current->cancellation->cause) : 0;
}

void task_suspend(void) {
    if (current == &outside) {
        log_error("a function that waits was called outside a task");
        abort();
    }
    switch_to(current->caller);
}

void task_wake(struct task *task) {
    list_append(&woken, &task->link);
}
