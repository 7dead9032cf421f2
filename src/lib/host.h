/* What this host offers: asked by the launcher, which relies on it, and by the core, which reports
 * it. Nothing here changes the host, or opens /dev/kvm. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "lib/failure.h"

bool cpu_can_virtualise(void);

enum controller {
    CONTROLLER_CPU,
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_IO,
    /* Under cgroups v1, CPU time is counted apart from where it is limited. */
    CONTROLLER_CPU_TIME,
    CONTROLLER_FREEZER, /* only for a pause. Under v2, every cgroup has one */
    CONTROLLER_COUNT,
};

/* Under cgroups v1, and v2. */
extern const char *const controller_names[CONTROLLER_COUNT][2];

#define SANDBOX_CGROUP_PREFIX "sandbox-"

/* Where a cgroup such as /sys/fs/cgroup/NAME is, or would be. Under cgroups v1 it stands for
 * /sys/fs/cgroup/CONTROLLER/NAME, in each controller's own hierarchy. */
struct cgroup_layout {
    int version;
    bool has[CONTROLLER_COUNT];
    char paths[CONTROLLER_COUNT][PATH_MAX];
};

int cgroup_layout_find(const char *cgroup, struct cgroup_layout *layout, struct failure *failure);
