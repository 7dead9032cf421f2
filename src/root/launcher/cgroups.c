#include "root/launcher/cgroups.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/text.h"

#define CPU_PERIOD 100000
/* The launcher before this one leaves as soon as it sees that its core has. */
#define LOCK_TRIES 200
#define LOCK_PAUSE_US 10000

static struct cgroup_layout layout;
/* The distinct parents: one under v2. Each controller that is in use has one of them. */
static int parents[CONTROLLER_COUNT], parent_count;
static int parent_of[CONTROLLER_COUNT];

struct name {
    char text[64];
};

static struct name name_of(uint32_t slot, const char *file) {
    struct name name;
    snprintf(name.text, sizeof name.text, SANDBOX_CGROUP_PREFIX "%u%s%s", slot, *file ? "/" : "",
             file);
    return name;
}

/* Returns its descriptor. Controllers can share a hierarchy, under either version. */
static int add_parent(const char *path) {
    struct stat wanted, known;
    if ((mkdir(path, 0755) < 0 && errno != EEXIST) || stat(path, &wanted) < 0)
        return log_errno("cannot make the cgroup %s", path);
    for (int i = 0; i < parent_count; i++)
        if (fstat(parents[i], &known) == 0 && known.st_dev == wanted.st_dev)
            return parents[i];
    int fd = parents[parent_count++] = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return log_errno("cannot open the cgroup %s", path);

    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            return fd;
        usleep(LOCK_PAUSE_US);
    }
    log_error("another mayflyd uses the cgroup %s. Stop it, or give this one another [jail] cgroup "
              "and first_uid",
              path);
    return -EBUSY;
}

int cgroups_open(const char *parent, unsigned unenforced) {
    struct failure failure;
    if (cgroup_layout_find(parent, &layout, &failure) < 0) {
        log_error("%s", failure.text);
        return failure.error;
    }
    if (layout.version == 2 && add_parent(parent) < 0)
        return -EIO;

    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        const char *name = controller_names[i][1];
        parent_of[i] = -1;
        if (!layout.has[i] &&
            (i == CONTROLLER_FREEZER ||
             (unenforced & 1u << (i == CONTROLLER_CPU_TIME ? CONTROLLER_CPU : i))))
            continue;
        parent_of[i] = add_parent(layout.paths[i]);
        if (parent_of[i] < 0)
            return -EIO;
        if (layout.version == 2 &&
            write_text(parent_of[i], "cgroup.subtree_control", "+%s", name) < 0)
            return log_errno("cannot turn on the %s controller in %s", name, parent);
    }
    if (layout.version == 2 && faccessat(parents[0], "cgroup.kill", F_OK, 0) < 0) {
        log_error("this kernel has no cgroup.kill. mayfly needs Linux 6.1 or later");
        return -ENOTSUP;
    }
    return 0;
}

/* A slot's cgroup in the first parent is the first to be made, and the last to go. */
int cgroups_for_each(void (*visit)(uint32_t slot)) {
    AUTO_CLOSEDIR DIR *directory =
        fdopendir(openat(parents[0], ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!directory)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *digits = after_prefix(entry->d_name, SANDBOX_CGROUP_PREFIX);
        uint64_t slot;
        if (digits && parse_number(digits, 10, &slot) && slot < LAUNCHER_SLOTS_MAX)
            visit(slot);
    }
    return 0;
}

int cgroup_create(uint32_t slot, const struct cgroup_limits *limits) {
    for (int i = 0; i < parent_count; i++)
        if (mkdirat(parents[i], name_of(slot, "").text, 0755) < 0)
            return -errno;

    /* The CPU period is the default in both versions. Only v1 counts memory and swap together, and
     * a kernel without swap has no file for it. */
    const struct {
        enum controller controller;
        const char *files[2];
        uint64_t value;
        bool is_optional;
    } settings[] = {
        {CONTROLLER_CPU, {"cpu.cfs_quota_us", "cpu.max"}, limits->cpus * CPU_PERIOD},
        {CONTROLLER_PIDS, {"pids.max", "pids.max"}, limits->tasks},
        {CONTROLLER_MEMORY, {"memory.limit_in_bytes", "memory.max"}, limits->memory_bytes},
        {CONTROLLER_MEMORY,
         {"memory.memsw.limit_in_bytes", "memory.swap.max"},
         layout.version == 1 ? limits->memory_bytes : 0,
         true},
    };
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
        int parent = parent_of[settings[i].controller];
        struct name file = name_of(slot, settings[i].files[layout.version - 1]);
        int result = parent < 0 ? 0 : write_text(parent, file.text, "%lu", settings[i].value);
        if (result < 0 && !(result == -ENOENT && settings[i].is_optional))
            return result;
    }
    return 0;
}

/* Under v1 the limit on memory and swap together may never be the lower, so it goes up first and
 * down last. */
int cgroup_limit_memory(uint32_t slot, uint64_t bytes) {
    int parent = parent_of[CONTROLLER_MEMORY];
    if (parent < 0)
        return 0;
    if (layout.version == 2)
        return write_text(parent, name_of(slot, "memory.max").text, "%lu", bytes);
    const struct name with_swap = name_of(slot, "memory.memsw.limit_in_bytes");
    write_text(parent, with_swap.text, "%lu", bytes);
    int result = write_text(parent, name_of(slot, "memory.limit_in_bytes").text, "%lu", bytes);
    write_text(parent, with_swap.text, "%lu", bytes);
    return result;
}

static const char *const throttles[] = {
    "blkio.throttle.read_bps_device", "blkio.throttle.write_bps_device",
    "blkio.throttle.read_iops_device", "blkio.throttle.write_iops_device"};

int cgroup_limit_device(uint32_t slot, dev_t device, const struct disk_rate *rate) {
    const uint64_t bytes = rate->bytes_per_s, operations = rate->operations_per_s;
    int parent = parent_of[CONTROLLER_IO], result = 0;
    if (parent >= 0 && layout.version == 2)
        return write_text(parent, name_of(slot, "io.max").text,
                          "%u:%u rbps=%lu wbps=%lu riops=%lu wiops=%lu", major(device),
                          minor(device), bytes, bytes, operations, operations);
    for (size_t i = 0; parent >= 0 && i < ARRAY_SIZE(throttles) && result == 0; i++)
        result = write_text(parent, name_of(slot, throttles[i]).text, "%u:%u %lu", major(device),
                            minor(device), i < 2 ? bytes : operations);
    return result;
}

/* The cgroup itself remembers the device, which the launcher before this one may have chosen. One
 * that has several starts with its session's rate. */
int cgroup_change_disk_rate(uint32_t slot, const struct disk_rate *rate) {
    char text[128], *rest;
    if (parent_of[CONTROLLER_IO] < 0)
        return 0;
    read_text(parent_of[CONTROLLER_IO],
              name_of(slot, layout.version == 2 ? "io.max" : throttles[0]).text, text, sizeof text);
    unsigned long major_number = strtoul(text, &rest, 10);
    return *rest != ':' ? -ENODEV
                        : cgroup_limit_device(
                              slot, makedev(major_number, strtoul(rest + 1, NULL, 10)), rate);
}

/* Under v2 the child is born in its cgroup: moving it there later waits out a grace period. */
long cgroup_fork(uint32_t slot, uint64_t namespaces) {
    AUTO_CLOSE int cgroup =
        openat(parents[0], name_of(slot, "").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct clone_args arguments = {
        .flags = namespaces | (layout.version == 2 ? CLONE_INTO_CGROUP : 0),
        .exit_signal = SIGCHLD,
        .cgroup = layout.version == 2 ? cgroup : 0,
    };
    long child =
        layout.version == 2 && cgroup < 0 ? -1 : syscall(SYS_clone3, &arguments, sizeof arguments);
    return child < 0 ? -errno : child;
}

int cgroup_join(uint32_t slot) {
    int result = 0;
    for (int i = 0; result == 0 && layout.version == 1 && i < parent_count; i++)
        result = write_text(parents[i], name_of(slot, "cgroup.procs").text, "0");
    return result;
}

bool cgroup_file_path(uint32_t slot, enum controller controller, const char *const names[static 2],
                      char path[static PATH_MAX]) {
    const char *file = names[layout.version - 1];
    return parent_of[controller] >= 0 && snprintf(path, PATH_MAX, "%s/%s", layout.paths[controller],
                                                  name_of(slot, file).text) < PATH_MAX;
}

bool cgroup_find_process(uint32_t slot, bool (*is_wanted)(pid_t pid, void *userdata),
                         void *userdata) {
    AUTO_FCLOSE FILE *list =
        fdopen(openat(parents[0], name_of(slot, "cgroup.procs").text, O_RDONLY | O_CLOEXEC), "r");
    uint64_t pid;
    for (char line[32]; list && fgets(line, sizeof line, list);) {
        line[strcspn(line, "\n")] = '\0';
        if (parse_number(line, 10, &pid) && pid > 1 && is_wanted((pid_t)pid, userdata))
            return true;
    }
    return false;
}

int cgroup_freeze(uint32_t slot, bool is_frozen) {
    if (layout.version == 2)
        return write_text(parents[0], name_of(slot, "cgroup.freeze").text, "%d", is_frozen);
    if (parent_of[CONTROLLER_FREEZER] < 0)
        return is_frozen ? -ENOSYS : 0;
    return write_text(parent_of[CONTROLLER_FREEZER], name_of(slot, "freezer.state").text, "%s",
                      is_frozen ? "FROZEN" : "THAWED");
}

/* v1 has no cgroup.kill. Among those listed is the init of each PID namespace, whose death takes
 * every other process with it, even one that was forked meanwhile. */
static bool kill_listed(pid_t pid, void *unused) {
    kill(pid, SIGKILL);
    return false;
}

int cgroup_kill(uint32_t slot) {
    /* Or its disk would go only once all that waits to be written had trickled out. */
    cgroup_change_disk_rate(slot, &(struct disk_rate){INT64_MAX, INT32_MAX});
    if (layout.version == 1) {
        cgroup_find_process(slot, kill_listed, NULL);
        cgroup_freeze(slot, false); /* or they would not die */
        return 0;
    }
    int result = write_text(parents[0], name_of(slot, "cgroup.kill").text, "1");
    return result == -ENOENT ? 0 : result;
}

int cgroup_remove(uint32_t slot) {
    for (int i = parent_count; i-- > 0;)
        if (unlinkat(parents[i], name_of(slot, "").text, AT_REMOVEDIR) < 0 && errno != ENOENT)
            return -errno;
    return 0;
}
