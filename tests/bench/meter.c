#include "tests/bench/meter.h"

#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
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

static void count_round(const struct trial *trial, json_t *result) {
    uint64_t before[ARRAY_SIZE(counters)], after[ARRAY_SIZE(counters)], faults = page_faults();
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
        before[i] = count_of(&counters[i]);
    trial->run();
    for (size_t i = ARRAY_SIZE(counters); i-- > 0;)
        after[i] = count_of(&counters[i]);
    note(result, "page_faults", page_faults() - faults);
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
        if (counters[i].fds)
            note(result, counters[i].name, after[i] - before[i]);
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

json_t *meter_trial(const struct trial *trial, uint64_t rounds) {
    AUTO_JSON json_t *dropped = json_object();
    json_t *result = json_object();
    run_rounds(trial, WARM_UP_ROUNDS, time_round, dropped);
    run_rounds(trial, rounds, time_round, result);
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
        open_counter(&counters[i]);
    run_rounds(trial, COUNTED_ROUNDS, count_round, result);
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
        close_counter(&counters[i]);
    return result;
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
