#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include "lib/task.h"
#include "lib/wait.h"
#include "support.h"

#define TASKS 200
#define PERMITS 3
#define PAGE (4 * KIB)

struct waiting {
    struct future future;
    struct cancellation cancellation;
    struct failure failure;
    int result;
    bool has_returned;
};

static void await_future(void *argument) {
    struct waiting *waiting = argument;
    task_bind(&waiting->cancellation);
    waiting->result = future_await(&waiting->future, NULL, &waiting->failure);
    waiting->has_returned = true;
}

static void a_task_goes_on_from_the_loop_and_never_within_its_waker(void **unused) {
    struct waiting waiting = {0};
    task_start(await_future, &waiting);
    assert_null(task_current());

    future_set(&waiting.future, &(struct failure){-EIO, "broken"});
    assert_false(waiting.has_returned);
    tasks_run();

    assert_int_equal(waiting.result, -EIO);
    assert_string_equal(waiting.failure.text, "broken");
}

static void a_cancelled_task_finishes_its_wait_and_then_fails(void **unused) {
    struct waiting waiting = {0};
    task_start(await_future, &waiting);

    waiting.cancellation.cause = "deleted";
    tasks_run();
    assert_false(waiting.has_returned);
    future_set(&waiting.future, NULL);
    tasks_run();

    assert_int_equal(waiting.result, -ESHUTDOWN);
    assert_string_equal(waiting.failure.text, "deleted");
}

static struct semaphore semaphore;
static struct future releases[TASKS];
static size_t entered, inside, most_inside;
static bool has_joined;

static void hold_a_permit(void *unused, size_t index) {
    semaphore_take(&semaphore, PERMITS);
    assert_int_equal(entered++, index);
    inside++;
    most_inside = MAX(most_inside, inside);
    assert_int_equal(future_await(&releases[index], NULL, IGNORED), 0);
    inside--;
    semaphore_give(&semaphore);
}

static void run_all(void *unused) {
    tasks_for_each(TASKS, hold_a_permit, NULL);
    has_joined = true;
}

static void a_semaphore_admits_in_order_however_its_holders_leave(void **unused) {
    task_start(run_all, NULL);
    for (size_t left = TASKS; left > 0;) {
        struct future *release = &releases[random_below(TASKS)];
        assert_false(has_joined);
        if (!release->is_set) {
            future_set(release, NULL);
            left--;
        }
        if (random_below(3) == 0 && left > 0)
            tasks_run();
    }
    tasks_run();

    assert_true(has_joined);
    assert_int_equal(entered, TASKS);
    assert_int_equal(most_inside, PERMITS);
    assert_int_equal(semaphore.taken, 0);
}

struct located {
    struct future future;
    char *page;
};

static void note_stack_and_wait(void *argument) {
    struct located *located = argument;
    char *frame = __builtin_frame_address(0);
    located->page = frame - (uintptr_t)frame % PAGE;
    future_await(&located->future, NULL, IGNORED);
}

static void a_stack_that_is_given_back_is_free_for_any_use(void **unused) {
    static struct located tasks[TASKS];
    for (size_t i = 0; i < TASKS; i++)
        task_start(note_stack_and_wait, &tasks[i]);
    for (size_t i = 0; i < TASKS; i++)
        future_set(&tasks[i].future, NULL);
    tasks_run();

    char *page = tasks[TASKS - 1].page;
    assert_int_equal(mincore(page, PAGE, &(unsigned char){0}), -1);
    assert_null(__asan_region_is_poisoned(page, PAGE));
}

UNIT_TESTS(TEST(a_task_goes_on_from_the_loop_and_never_within_its_waker),
           TEST(a_cancelled_task_finishes_its_wait_and_then_fails),
           TEST(a_semaphore_admits_in_order_however_its_holders_leave),
           TEST(a_stack_that_is_given_back_is_free_for_any_use))
