#include "core/sandbox/usage.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "core/sandbox/folder.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"

/* A file and a key in it, under cgroups v1 and under v2. */
struct counter {
    enum controller controller;
    const char *places[2][2];
};

static const struct counter
    cpu_time = {CONTROLLER_CPU_TIME, {{"cpuacct.usage", ""}, {"cpu.stat", "usage_usec"}}},
    memory = {CONTROLLER_MEMORY, {{"memory.usage_in_bytes", ""}, {"memory.current", ""}}},
    peak_memory = {CONTROLLER_MEMORY, {{"memory.max_usage_in_bytes", ""}, {"memory.peak", ""}}},
    dirty = {CONTROLLER_MEMORY, {{"memory.stat", "dirty"}, {"memory.stat", "file_dirty"}}},
    kills = {CONTROLLER_MEMORY,
             {{"memory.oom_control", "oom_kill"}, {"memory.events", "oom_kill"}}},
    refused_forks = {CONTROLLER_PIDS, {{"pids.events", "max"}, {"pids.events", "max"}}};

static struct cgroup_layout layout;

int usage_start(struct failure *failure) {
    return cgroup_layout_find(isolation_settings()->cgroup, &layout, failure);
}

char *sandbox_cgroup_file(int slot, enum controller controller, const char *name) {
    return format_string("%s/" SANDBOX_CGROUP_PREFIX "%d/%s", layout.paths[controller], slot, name);
}

static uint64_t count(const struct probe *probe, const struct counter *counter) {
    const char *const *place = counter->places[layout.version - 1];
    AUTO_FREE char *path = sandbox_cgroup_file(probe->slot, counter->controller, place[0]);
    return read_counter(AT_FDCWD, path, place[1]);
}

bool sandbox_had_oom_kill(const struct sandbox *sandbox) {
    return count(&(struct probe){.slot = sandbox->slot}, &kills) > 0;
}

struct probe probe_for(const struct sandbox *sandbox, const struct usage *last) {
    struct probe probe = {.slot = sandbox->slot,
                          .has_mounted_disk = sandbox->backend->has_mounted_disk,
                          .usage = *last};
    memcpy(probe.id, sandbox->id, sizeof probe.id);
    return probe;
}

void probe_read(struct probe *probe) {
    struct usage *usage = &probe->usage;
    uint64_t time = count(probe, &cpu_time) / (layout.version == 1 ? 1000 : 1);
    if (time > 0 && time == usage->cpu_time)
        return;
    usage->cpu_time = time;
    usage->memory_bytes = count(probe, &memory);
    usage->peak_memory_bytes = count(probe, &peak_memory);
    usage->limit_hits = count(probe, &kills) + count(probe, &refused_forks);

    struct stat disk = {0};
    stat(probe->has_mounted_disk ? mounted_disk_path(probe->slot).text
                                 : folder_path(probe->id, DISK_FILE).text,
         &disk);
    usage->disk_bytes =
        disk.st_blocks * S_BLKSIZE + (probe->has_mounted_disk ? count(probe, &dirty) : 0);
}

static void measure(struct job *job) {
    probe_read(&CONTAINER_OF(job, struct measurement, job)->probe);
}

static void on_measured(struct job *job) {
    future_set(&CONTAINER_OF(job, struct measurement, job)->done, NULL);
}

void measurement_start(struct measurement *measurement, const struct sandbox *sandbox) {
    *measurement = (struct measurement){.probe = probe_for(sandbox, &(struct usage){0})};
    submit_short_job(&measurement->job, measure, on_measured);
}

struct usage measurement_await(struct measurement *measurement) {
    future_await(&measurement->done, NULL, IGNORED);
    return measurement->probe.usage;
}

struct usage sandbox_measure(const struct sandbox *sandbox) {
    struct measurement measurement;
    measurement_start(&measurement, sandbox);
    return measurement_await(&measurement);
}
