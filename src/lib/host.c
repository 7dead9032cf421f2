#include "lib/host.h"

#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

#include "lib/io.h"

#define CPUID_VMX (1u << 5)
#define CPUID_SVM (1u << 2)

const char *const controller_names[CONTROLLER_COUNT][2] = {{"cpu", "cpu"},     {"memory", "memory"},
                                                           {"pids", "pids"},   {"blkio", "io"},
                                                           {"cpuacct", "cpu"}, {"freezer", ""}};

bool cpu_can_virtualise(void) {
    unsigned eax, ebx, ecx, edx;
    return (__get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & CPUID_VMX)) ||
           (__get_cpuid(0x80000001, &eax, &ebx, &ecx, &edx) && (ecx & CPUID_SVM));
}

static bool is_of_type(const char *path, long type) {
    struct statfs filesystem;
    return statfs(path, &filesystem) == 0 && filesystem.f_type == type;
}

static bool is_delegated(const char *parent, const char *controller) {
    char path[PATH_MAX], enabled[256], *rest;
    snprintf(path, sizeof path, "%s/cgroup.subtree_control", parent);
    read_text(AT_FDCWD, path, enabled, sizeof enabled);
    for (char *word = strtok_r(enabled, " \n", &rest); word; word = strtok_r(NULL, " \n", &rest))
        if (strcmp(word, controller) == 0)
            return true;
    return false;
}

int cgroup_layout_find(const char *cgroup, struct cgroup_layout *layout, struct failure *failure) {
    const char *parent = dirname(strdupa(cgroup)), *name = basename(strdupa(cgroup));
    layout->version = is_of_type(parent, CGROUP2_SUPER_MAGIC) ? 2 : 0;
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (layout->version == 2) {
            layout->has[i] = is_delegated(parent, controller_names[i][1]);
            snprintf(layout->paths[i], PATH_MAX, "%s", cgroup);
            continue;
        }
        snprintf(layout->paths[i], PATH_MAX, "%s/%s", parent, controller_names[i][0]);
        layout->has[i] = is_of_type(layout->paths[i], CGROUP_SUPER_MAGIC);
        layout->version |= layout->has[i];
        snprintf(layout->paths[i], PATH_MAX, "%s/%s/%s", parent, controller_names[i][0], name);
    }
    layout->has[CONTROLLER_CPU] &= layout->has[CONTROLLER_CPU_TIME];
    layout->has[CONTROLLER_CPU_TIME] = layout->has[CONTROLLER_CPU];
    if (layout->version == 0)
        return fail(
            failure, -ENOTSUP,
            "%.200s is not a cgroup v2 folder. Boot with systemd.unified_cgroup_hierarchy=1, "
            "or point [jail] cgroup into the cgroup mount",
            parent);
    return 0;
}
