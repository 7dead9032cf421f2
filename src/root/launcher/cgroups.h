/* The sandboxes' cgroups: one per slot, under one parent that lies outside the service's own, so
 * that they outlive the daemon. A slot is in use for exactly as long as its cgroup exists. Under
 * cgroups v1, "one" means one in each controller's hierarchy. */
#pragma once

#include <sys/types.h>

#include "lib/host.h"
#include "mayfly/launcher_protocol.h"

struct cgroup_limits {
    uint64_t cpus, memory_bytes, tasks;
};

/* Makes the parent if need be, and takes it for this launcher alone. `unenforced` has the limits
 * that the host may lack. Logs what is wrong. */
int cgroups_open(const char *parent, unsigned unenforced);
int cgroups_for_each(void (*visit)(uint32_t slot));

int cgroup_create(uint32_t slot, const struct cgroup_limits *limits);
/* Under cgroups v2, the kernel kills what does not fit. Under v1, that is -EBUSY. */
int cgroup_limit_memory(uint32_t slot, uint64_t bytes);
int cgroup_limit_device(uint32_t slot, dev_t device, const struct disk_rate *rate);
/* For the device that has a limit already. */
int cgroup_change_disk_rate(uint32_t slot, const struct disk_rate *rate);
/* Like fork, into new namespaces. */
long cgroup_fork(uint32_t slot, uint64_t namespaces);
/* The child does this first, since version 1 cannot start it there. */
int cgroup_join(uint32_t slot);
/* One of a controller's files, by its names under v1 and v2. False if that is not in use. */
bool cgroup_file_path(uint32_t slot, enum controller controller, const char *const names[static 2],
                      char path[static PATH_MAX]);

/* Visits its processes until one is wanted. */
bool cgroup_find_process(uint32_t slot, bool (*is_wanted)(pid_t pid, void *userdata),
                         void *userdata);
/* -ENOSYS on a host that has no freezer. */
int cgroup_freeze(uint32_t slot, bool is_frozen);
int cgroup_kill(uint32_t slot);
/* -EBUSY while a process is left. */
int cgroup_remove(uint32_t slot);
