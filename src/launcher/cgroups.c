#include "launcher/cgroups.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"

#define NAME_PREFIX "sandbox-"
#define CPU_PERIOD 100000
/* The I/O thread, io_uring's workers and KVM's own. */
#define HELPER_TASKS 16
/* The VMM and some page cache; page tables and KVM's bookkeeping add a part of the guest's size. */
#define OVERHEAD_BYTES (64 * MIB)
#define OVERHEAD_PART 64
/* The launcher before this one leaves as soon as it sees that its core has. */
#define LOCK_TRIES 200
#define LOCK_PAUSE_US 10000

static int parent_fd = -1;

struct name {
    char text[48];
};

static struct name name_of(uint32_t slot, const char *suffix) {
    struct name name;
    snprintf(name.text, sizeof name.text, NAME_PREFIX "%u%s", slot, suffix);
    return name;
}

static bool lock_parent(void) {
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (flock(parent_fd, LOCK_EX | LOCK_NB) == 0)
            return true;
        usleep(LOCK_PAUSE_US);
    }
    return false;
}

int cgroups_open(const char *parent) {
    char *above = dirname(strdupa(parent));
    struct statfs filesystem;
    if (statfs(above, &filesystem) < 0 || filesystem.f_type != CGROUP2_SUPER_MAGIC) {
        log_error("%s is not a cgroup v2 folder. Boot with systemd.unified_cgroup_hierarchy=1, or "
                  "point [jail] cgroup into the cgroup2 mount",
                  above);
        return -ENOTSUP;
    }
    if (mkdir(parent, 0755) < 0 && errno != EEXIST)
        return log_errno("cannot make the cgroup %s", parent);
    parent_fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent_fd < 0)
        return log_errno("cannot open the cgroup %s", parent);

    if (!lock_parent()) {
        log_error("another mayflyd uses the cgroup %s. Stop it, or give this one another [jail] "
                  "cgroup and first_uid",
                  parent);
        return -EBUSY;
    }
    if (write_text(parent_fd, "cgroup.subtree_control", "+cpu +memory +pids") < 0) {
        log_error("the cgroup %s lacks the cpu, memory or pids controller. Run: echo +cpu +memory "
                  "+pids > %s/cgroup.subtree_control",
                  parent, above);
        return -ENOTSUP;
    }
    if (faccessat(parent_fd, "cgroup.kill", F_OK, 0) < 0) {
        log_error("this kernel has no cgroup.kill. mayfly needs Linux 5.15 or later");
        return -ENOTSUP;
    }
    return 0;
}

int cgroups_for_each(void (*visit)(uint32_t slot)) {
    AUTO_CLOSEDIR DIR *directory =
        fdopendir(openat(parent_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!directory)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *digits = after_prefix(entry->d_name, NAME_PREFIX);
        uint64_t slot;
        if (digits && parse_number(digits, 10, &slot) && slot < LAUNCHER_SLOTS_MAX)
            visit(slot);
    }
    return 0;
}

static int set_limits(int cgroup, const struct launcher_request *request) {
    uint64_t memory = request->memory_mib * MIB;
    int result = write_text(cgroup, "cpu.max", "%u %u", request->vcpus * CPU_PERIOD, CPU_PERIOD);
    if (result == 0)
        result = write_text(cgroup, "pids.max", "%u", request->vcpus + HELPER_TASKS);
    if (result == 0)
        result = write_text(cgroup, "memory.max", "%lu",
                            memory + memory / OVERHEAD_PART + OVERHEAD_BYTES);
    if (result < 0)
        return result;
    /* A kernel without swap has no such file. */
    result = write_text(cgroup, "memory.swap.max", "0");
    return result == -ENOENT ? 0 : result;
}

int cgroup_create(const struct launcher_request *request) {
    struct name name = name_of(request->slot, "");
    if (mkdirat(parent_fd, name.text, 0755) < 0)
        return -errno;
    AUTO_CLOSE int cgroup = openat(parent_fd, name.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result = cgroup < 0 ? -errno : set_limits(cgroup, request);
    return result < 0 ? result : take_fd(&cgroup);
}

int cgroup_kill(uint32_t slot) {
    int result = write_text(parent_fd, name_of(slot, "/cgroup.kill").text, "1");
    return result == -ENOENT ? 0 : result;
}

int cgroup_remove(uint32_t slot) {
    return unlinkat(parent_fd, name_of(slot, "").text, AT_REMOVEDIR) < 0 && errno != ENOENT ? -errno
                                                                                            : 0;
}
