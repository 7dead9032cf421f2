/* What a sandbox has used, as the host's kernel counts it. The guest has no say in this. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "lib/host.h"
#include "lib/wait.h"

struct usage {
    uint64_t cpu_time, memory_bytes, peak_memory_bytes;
    uint64_t disk_bytes; /* of the host's disk, which a file's deletion does not give back */
    uint64_t limit_hits; /* forks refused and processes killed, by the sandbox's cgroup */
};

/* All that a worker needs in order to measure a sandbox, which may meanwhile be destroyed. */
struct probe {
    char id[SANDBOX_ID_CAPACITY];
    int slot;
    bool has_mounted_disk;
    struct usage usage;
};

int usage_start(struct failure *failure);

/* A path to free. */
char *sandbox_cgroup_file(int slot, enum controller controller, const char *name);

/* By the host's kernel. */
bool sandbox_had_oom_kill(const struct sandbox *sandbox);

/* `last` is the latest measure, which stands if the sandbox has not run since. */
struct probe probe_for(const struct sandbox *sandbox, const struct usage *last);
/* This blocks. */
void probe_read(struct probe *probe);

/* Both steps, by way of a worker. */
WAITS struct usage sandbox_measure(const struct sandbox *sandbox);

/* The same, for a task that has something to do meanwhile. */
struct measurement {
    struct job job;
    struct probe probe;
    struct future done;
};

void measurement_start(struct measurement *measurement, const struct sandbox *sandbox);
WAITS struct usage measurement_await(struct measurement *measurement);
