#include "core/session/monitor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "core/session/abuse.h"
#include "core/session/admission.h"
#include "core/session/pressure.h"
#include "core/session/records.h"
#include "core/session/settings.h"
#include "core/session/usage_sampler.h"
#include "lib/io.h"

#define PERIOD (2 * SECOND)
#define STORING_PERIOD MINUTE
#define SATURATED_IDLE_PERCENT 10
/* Less growth than this is a file system's housekeeping. */
#define GROWTH_MIN MIB
#define RESTLESS_PART 20
#define RESTLESS_SAMPLES_MAX 5

struct host_ticks {
    uint64_t all, idle;
};

static struct host_ticks ticks, earlier_ticks;
static uint64_t sampled_at, earlier_sampled_at;

/* The first line of /proc/stat: user, nice, system, idle, iowait, irq, softirq and steal. */
static struct host_ticks read_host_ticks(void) {
    char text[256], *rest = text + strlen("cpu");
    struct host_ticks read = {0};
    if (read_text(AT_FDCWD, "/proc/stat", text, sizeof text) < 0)
        return read;
    for (int column = 0; column < 8; column++) {
        uint64_t count = strtoull(rest, &rest, 10);
        read.all += count;
        read.idle += column == 3 || column == 4 ? count : 0;
    }
    return read;
}

static void note_host(void) {
    earlier_ticks = ticks;
    earlier_sampled_at = sampled_at;
    ticks = read_host_ticks();
    sampled_at = monotonic_now();
}

/* To a VMM a pause is only a request, which one that has been taken over may ignore. */
static void judge_paused(struct session *session, uint64_t cpu_time) {
    bool is_restless = cpu_time > PERIOD / RESTLESS_PART && !session->operation;
    session->restless_samples = is_restless ? session->restless_samples + 1 : 0;
    if (session->restless_samples == RESTLESS_SAMPLES_MAX)
        session_end_for_quota(session, "it went on running while it was paused");
}

static void judge(struct session *session) {
    uint64_t cpu_limit = session_limit(session, "cpu_s") * SECOND;
    if (cpu_limit && session->usage.cpu_time - session->cpu_before >= cpu_limit) {
        session_end_for_quota(session, "it used all of limits.cpu_s");
        return;
    }
    /* So that a lost host leaves a recent figure. */
    if (sampled_at >= session->usage_stored_at + STORING_PERIOD) {
        session->usage_stored_at = sampled_at;
        record_usage_alone(session);
    }
    uint64_t idle = ticks.idle - earlier_ticks.idle, all = ticks.all - earlier_ticks.all;
    abuse_note_sample(session, sampled_at - earlier_sampled_at,
                      100 * idle < SATURATED_IDLE_PERCENT * all);
}

/* Disks are sparse, and can promise more than the host has. Once half of the reserve has gone, the
 * largest of those that still grow must go. */
static void guard_disk(struct session *largest_growing) {
    if (largest_growing &&
        admission_spare_disk() < -(int64_t)session_settings()->reserved_disk_bytes / 2)
        session_end_for_quota(largest_growing, "the host's disk is nearly full");
}

WAITS static void review(void) {
    AUTO_SAMPLES struct samples samples = samples_take();
    note_host();
    struct session *largest_growing = NULL;
    uint64_t disk_taken = 0;
    for (struct sample *sample = samples.items; sample < samples.items + samples.count; sample++) {
        struct session *session = sample->session;
        uint64_t disk = sample->probe.usage.disk_bytes;
        if (!session_is_live(session))
            continue;
        if (disk >= session->disk_sampled + GROWTH_MIN &&
            (!largest_growing || disk > largest_growing->disk_sampled))
            largest_growing = session;
        disk_taken += session->disk_sampled = disk;
        uint64_t before = session->usage.cpu_time;
        session_note_usage(session, &sample->probe.usage);
        if (session->sandbox->paused_since)
            judge_paused(session, session->usage.cpu_time - before);
        else
            judge(session);
    }
    admission_note_disk_taken(disk_taken);
    guard_disk(largest_growing);
}

WAITS static void run(void *unused) {
    while (task_sleep(PERIOD, IGNORED) == 0)
        review();
}

int monitor_start(struct failure *failure) {
    if (usage_sampler_start(failure) < 0)
        return failure->error;
    note_host();
    task_start(run, NULL);
    pressure_start();
    return 0;
}
