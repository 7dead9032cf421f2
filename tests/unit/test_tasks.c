#include "lib/task.h"
#include "lib/wait.h"
#include "support.h"

#define TASKS 200
#define PERMITS 3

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

UNIT_TESTS(TEST(a_task_goes_on_from_the_loop_and_never_within_its_waker),
           TEST(a_cancelled_task_finishes_its_wait_and_then_fails),
           TEST(a_semaphore_admits_in_order_however_its_holders_leave))
