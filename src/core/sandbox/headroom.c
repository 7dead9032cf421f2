#include "core/sandbox/headroom.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "core/sandbox/settings.h"
#include "lib/host.h"
#include "lib/io.h"

/* Under cgroups v1, and v2. */
static const struct {
    const char *limit, *usage, *reclaimable[2];
} names[] = {
    {"memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_inactive_file", "total_active_file"}},
    {"memory.max", "memory.current", {"inactive_file", "active_file"}},
};

static int version, cgroup = -1, host = -1;

int headroom_start(struct failure *failure) {
    struct cgroup_layout layout;
    if (cgroup_layout_find(isolation_settings()->cgroup, &layout, failure) < 0)
        return failure->error;
    version = layout.version;
    cgroup = open(layout.paths[CONTROLLER_MEMORY], O_PATH | O_DIRECTORY | O_CLOEXEC);
    host = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
    return host < 0 ? fail_errno(failure, "cannot open /proc/meminfo") : 0;
}

static int64_t bytes_after(const char *text, const char *label) {
    const char *found = strstr(text, label);
    return found ? strtoll(found + strlen(label), NULL, 10) * (int64_t)KIB : 0;
}

static struct headroom of_host(uint64_t reserve) {
    char text[128] = {0};
    (void)!pread(host, text, sizeof text - 1, 0);
    return (struct headroom){MAX(bytes_after(text, "MemTotal:") - (int64_t)reserve, 1),
                             bytes_after(text, "MemAvailable:") - (int64_t)reserve};
}

struct headroom headroom_measure(uint64_t reserve) {
    struct headroom whole = of_host(reserve);
    uint64_t limit = cgroup < 0 ? 0 : read_counter(cgroup, names[version - 1].limit, "");
    if (limit == 0 || limit >= (uint64_t)whole.total)
        return whole;

    struct headroom part = {(int64_t)limit, (int64_t)limit};
    part.spare -= (int64_t)read_counter(cgroup, names[version - 1].usage, "");
    for (size_t i = 0; i < ARRAY_SIZE(names->reclaimable); i++)
        part.spare +=
            (int64_t)read_counter(cgroup, "memory.stat", names[version - 1].reclaimable[i]);
    return (double)part.spare / (double)part.total < (double)whole.spare / (double)whole.total
               ? part
               : whole;
}
