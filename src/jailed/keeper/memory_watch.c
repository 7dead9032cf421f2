#include "jailed/keeper/memory_watch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "jailed/common/report.h"
#include "lib/clock.h"
#include "lib/multiplexer.h"
#include "lib/poller.h"
#include "mayfly/gvisor_jail.h"

/* Each look comes before the guest, at its fastest, can be this far past its size. */
#define OVERSHOOT_BYTES (JAIL_SPARE_MEMORY / 2)
#define BYTES_PER_CPU_US 2048
#define PERIOD_MIN (5 * MILLISECOND)
#define PERIOD_MAX SECOND
/* gVisor gives a dead process's memory back bit by bit. Until then, only growth calls for more. */
#define RELEASE_PATIENCE SECOND
#define GROWTH_BYTES (16 * MIB)
#define EXCUSE_LINGERS (5 * SECOND)
/* In looks, so that a pause does not count. Past this, killing does not help. */
#define SHORT_LOOKS_MAX (20 * SECOND / PERIOD_MIN)

static int statistics = -1;
static struct watch timer;
static uint64_t size, vcpus;
static uint64_t short_since, short_looks, spared_until, used_at_kill;
static bool awaits_kill;

/* What the kernel cannot reclaim. cgroups v1 has only the first two, and v2 all but the first. */
static uint64_t read_use(void) {
    static const char *const keys[] = {"\nrss ",        "\nshmem ",        "\nanon ",
                                       "\npagetables ", "\nkernel_stack ", "\nslab_unreclaimable "};
    char text[4096] = "\n";
    uint64_t use = 0;
    (void)!pread(statistics, text + 1, sizeof text - 2, 0);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        const char *found = strstr(text, keys[i]);
        use += found ? strtoull(found + strlen(keys[i]), NULL, 10) : 0;
    }
    return use;
}

static void relieve(uint64_t use, uint64_t now) {
    if (!short_since)
        report_memory(true);
    short_since = short_since ?: now;
    bool has_grown = used_at_kill && use > used_at_kill + GROWTH_BYTES;
    if (now < spared_until && !has_grown)
        return;
    if (++short_looks > SHORT_LOOKS_MAX)
        stop_for_quota("it ran out of memory");
    if (!awaits_kill)
        multiplexer_notify(NOTICE_OUT_OF_MEMORY);
    awaits_kill = true;
}

static void look(struct watch *watch, uint32_t events) {
    uint64_t use = read_use(), now = monotonic_now(), period = PERIOD_MIN;
    if (use > size) {
        relieve(use, now);
    } else {
        period = (size + OVERSHOOT_BYTES - use) / (BYTES_PER_CPU_US * vcpus);
        short_looks = used_at_kill = 0;
        spared_until = spared_until == UINT64_MAX ? spared_until : 0;
        if (short_since && now > short_since + RELEASE_PATIENCE) {
            report_memory(false);
            short_since = 0;
        }
    }
    period = MIN(MAX(period, PERIOD_MIN), PERIOD_MAX);
    const struct timespec next = {(time_t)(period / SECOND), (long)(period % SECOND * 1000)};
    timerfd_settime(timer.fd, 0, &(struct itimerspec){.it_value = next}, NULL);
}

void memory_watch_start(const struct vmm_request *request) {
    /* A host may do without the limit. */
    if ((statistics = open(JAIL_MEMORY_STATISTICS, O_RDONLY | O_CLOEXEC)) < 0)
        return;
    size = request->memory_bytes;
    vcpus = request->vcpus;
    timer = (struct watch){
        must_call(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "timerfd_create"), .ready = look};
    must(watch_set(&timer, EPOLLIN), "epoll_ctl");
    look(&timer, 0);
}

void memory_watch_note_kill(void) {
    awaits_kill = false;
    short_looks += RELEASE_PATIENCE / PERIOD_MIN;
    if (spared_until == UINT64_MAX)
        return;
    used_at_kill = read_use();
    spared_until = monotonic_now() + RELEASE_PATIENCE;
}

void memory_watch_excuse(bool is_excused) {
    spared_until = is_excused ? UINT64_MAX : monotonic_now() + EXCUSE_LINGERS;
    used_at_kill = is_excused ? 0 : read_use();
}
