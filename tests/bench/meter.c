#include "tests/bench/meter.h"

#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/io.h"
#include "lib/text.h"

/* The first may build a snapshot, and the second reads in what the first did not. */
#define WARM_UP_ROUNDS 2
#define COUNTED_ROUNDS 5
#define SETTLE_US 200000
#define EVENTS "/sys/kernel/debug/tracing/events"

struct counter {
    const char *name, *tracepoint;
    int *fds; /* one for each CPU; NULL if this kernel has no such event */
};

static struct counter counters[] = {
    {"vm_exits", "kvm/kvm_exit"},
    {"vmm_exits", "kvm/kvm_userspace_exit"},
    {"system_calls", "raw_syscalls/sys_enter"},
};

static void open_counter(struct counter *counter) {
    AUTO_FREE char *path = format_string(EVENTS "/%s/id", counter->tracepoint);
    struct perf_event_attr event = {.type = PERF_TYPE_TRACEPOINT,
                                    .size = sizeof event,
                                    .config = read_counter(AT_FDCWD, path, "")};
    counter->fds = event.config ? allocate(get_nprocs_conf() * sizeof(int)) : NULL;
    for (int cpu = 0; counter->fds && cpu < get_nprocs_conf(); cpu++) {
        counter->fds[cpu] =
            (int)syscall(SYS_perf_event_open, &event, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (counter->fds[cpu] < 0 && errno != ENODEV)
            err(EXIT_FAILURE, "cannot count %s", counter->tracepoint);
    }
}

static void close_counter(struct counter *counter) {
    for (int cpu = 0; counter->fds && cpu < get_nprocs_conf(); cpu++)
        close_fd(&counter->fds[cpu]);
    free(counter->fds);
}

static uint64_t count_of(const struct counter *counter) {
    uint64_t sum = 0, count;
    for (int cpu = 0; counter->fds && cpu < get_nprocs_conf(); cpu++)
        sum += read(counter->fds[cpu], &count, sizeof count) == sizeof count ? count : 0;
    return sum;
}

/* Unlike perf's event, this includes those that KVM takes on behalf of a guest. */
static uint64_t page_faults(void) {
    static char text[16384];
    read_text(AT_FDCWD, "/proc/vmstat", text, sizeof text);
    return strtoull((strstr(text, "\npgfault ") ?: "\npgfault 0") + strlen("\npgfault"), NULL, 10);
}

static void note(json_t *result, const char *name, uint64_t value) {
    if (!json_object_get(result, name))
        json_object_set_new(result, name, json_array());
    json_array_append_new(json_object_get(result, name), json_integer((json_int_t)value));
}

static void time_round(const struct trial *trial, json_t *result) {
    uint64_t began = monotonic_now();
    trial->run();
    note(result, "us", monotonic_now() - began);
}

struct counts {
    uint64_t faults, events[ARRAY_SIZE(counters)];
};

static struct counts counts_now(void) {
    struct counts now = {page_faults()};
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
        now.events[i] = count_of(&counters[i]);
    return now;
}

static void note_counts_since(json_t *result, const struct counts *before, uint64_t divisor) {
    uint64_t after[ARRAY_SIZE(counters)];
    for (size_t i = ARRAY_SIZE(counters); i-- > 0;)
        after[i] = count_of(&counters[i]);
    note(result, "page_faults", (page_faults() - before->faults) / divisor);
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
        if (counters[i].fds)
            note(result, counters[i].name, (after[i] - before->events[i]) / divisor);
}

static void count_round(const struct trial *trial, json_t *result) {
    const struct counts before = counts_now();
    trial->run();
    note_counts_since(result, &before, 1);
}

static void for_each_counter(void (*visit)(struct counter *counter)) {
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
        visit(&counters[i]);
}

static void run_rounds(const struct trial *trial, uint64_t rounds,
                       void (*measure)(const struct trial *, json_t *), json_t *result) {
    while (rounds-- > 0) {
        if (trial->prepare)
            trial->prepare();
        measure(trial, result);
        if (trial->finish)
            trial->finish();
    }
}

static void warm_up(const struct trial *trial) {
    AUTO_JSON json_t *dropped = json_object();
    run_rounds(trial, WARM_UP_ROUNDS, time_round, dropped);
}

json_t *meter_once(const struct trial *trial) {
    json_t *result = json_object();
    run_rounds(trial, 1, time_round, result);
    return result;
}

json_t *meter_trial(const struct trial *trial, uint64_t rounds) {
    json_t *result = json_object();
    warm_up(trial);
    run_rounds(trial, rounds, time_round, result);
    for_each_counter(open_counter);
    run_rounds(trial, COUNTED_ROUNDS, count_round, result);
    for_each_counter(close_counter);
    return result;
}

/* Linux only samples where busy time goes, but it times idleness exactly. */
static uint64_t busy_time(void) {
    char text[256], *field = text + strlen("cpu");
    uint64_t ticks[5];
    read_text(AT_FDCWD, "/proc/stat", text, sizeof text);
    for (size_t i = 0; i < ARRAY_SIZE(ticks); i++)
        ticks[i] = strtoull(field, &field, 10);
    return get_nprocs() * monotonic_now() - (ticks[3] + ticks[4]) * SECOND / sysconf(_SC_CLK_TCK);
}

json_t *meter_lives(const struct trial *trial, uint64_t count) {
    AUTO_JSON json_t *dropped = json_object();
    json_t *result = json_object();
    warm_up(trial);
    for_each_counter(open_counter);
    trial->prepare();
    const struct counts before = counts_now();
    uint64_t began = busy_time();
    run_rounds(&(struct trial){NULL, trial->run, trial->finish}, count, time_round, dropped);
    trial->prepare();
    note(result, "us", (busy_time() - began) / MAX(count, 1));
    note_counts_since(result, &before, MAX(count, 1));
    for_each_counter(close_counter);
    return result;
}

static pthread_barrier_t together;

static void *take_part(void *userdata) {
    const struct trial *trial = userdata;
    trial->prepare();
    pthread_barrier_wait(&together);
    pthread_barrier_wait(&together);
    trial->run();
    pthread_barrier_wait(&together);
    pthread_barrier_wait(&together);
    trial->finish();
    return NULL;
}

/* The threads wait twice at each end, so that the meters are read while they stand still. */
json_t *meter_burst(const struct trial *trial, uint64_t count) {
    AUTO_FREE pthread_t *threads = allocate(count * sizeof(pthread_t));
    json_t *result = json_object();
    warm_up(trial);
    for_each_counter(open_counter);
    pthread_barrier_init(&together, NULL, count + 1);
    for (size_t i = 0; i < count; i++)
        if ((errno = pthread_create(&threads[i], NULL, take_part, (void *)trial)))
            err(EXIT_FAILURE, "cannot start a thread");
    pthread_barrier_wait(&together);
    const struct counts before = counts_now();
    uint64_t began = monotonic_now();
    pthread_barrier_wait(&together);
    pthread_barrier_wait(&together);
    note(result, "us", monotonic_now() - began);
    note_counts_since(result, &before, 1);
    pthread_barrier_wait(&together);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    for_each_counter(close_counter);
    return result;
}

void let_host_settle(void) {
    usleep(SETTLE_US);
}

uint64_t number_argument(const char *text) {
    uint64_t number;
    if (!parse_number(text, 10, &number))
        errx(EXIT_FAILURE, "\"%s\" is not a number", text);
    return number;
}

void print_result(json_t *result) {
    AUTO_FREE char *text = json_to_string(result);
    puts(text);
    json_decref(result);
}
