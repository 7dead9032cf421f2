/* Each tree is a cgroup. They all lie in one that leaves the agent some memory, process slots and
 * CPU time. */
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "guest-agent/exec/trees.h"

#define ROOT "/sys/fs/cgroup"
#define RESERVED_MEMORY (48 * MIB)

const struct tree_keeper *trees = &cgroup_trees;

static int work = -1;

struct name {
    char text[64];
};

uint64_t tree_new_number(void) {
    static uint64_t made;
    return ++made;
}

static struct name name_of(uint64_t tree, const char *file) {
    struct name name;
    snprintf(name.text, sizeof name.text, "exec-%lu/%s", tree, file);
    return name;
}

static int prepare(void) {
    struct sysinfo system;
    if (sysinfo(&system) < 0 ||
        write_text(AT_FDCWD, ROOT "/cgroup.subtree_control", "+cpu +memory +pids") < 0 ||
        mkdir(ROOT "/work", 0755) < 0)
        return log_errno("cannot make the commands' cgroup");

    work = open(ROOT "/work", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uint64_t memory = system.totalram * system.mem_unit;
    if (write_text(work, "cgroup.subtree_control", "+memory") < 0 ||
        write_text(work, "memory.max", "%lu", memory - RESERVED_MEMORY) < 0)
        return log_errno("cannot limit the commands' cgroup");
    return 0;
}

static int limit_processes(int64_t count) {
    return write_text(work, "pids.max", "%ld", count + read_counter(work, "pids.current", ""));
}

static pid_t fork_into(uint64_t tree) {
    struct name name = name_of(tree, "");
    if (mkdirat(work, name.text, 0755) < 0)
        return -errno;
    AUTO_CLOSE int cgroup = openat(work, name.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = cgroup};
    pid_t pid = cgroup < 0 ? -1 : (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    return pid < 0 ? -errno : pid;
}

static void kill_all(uint64_t tree) {
    write_text(work, name_of(tree, "cgroup.kill").text, "1");
}

static bool is_empty(uint64_t tree) {
    return read_counter(work, name_of(tree, "cgroup.events").text, "populated") == 0;
}

static void measure(uint64_t tree, struct tree_usage *usage) {
    usage->cpu_time = read_counter(work, name_of(tree, "cpu.stat").text, "usage_usec");
    usage->oom_kills = read_counter(work, name_of(tree, "memory.events").text, "oom_kill");
}

static bool remove_cgroup(uint64_t tree) {
    return unlinkat(work, name_of(tree, "").text, AT_REMOVEDIR) == 0 || errno == ENOENT;
}

static uint64_t limit_hits(void) {
    return read_counter(work, "pids.events", "max") +
           read_counter(work, "memory.events", "oom_kill");
}

static int freeze(bool is_frozen) {
    return write_text(work, "cgroup.freeze", "%d", is_frozen);
}

const struct tree_keeper cgroup_trees = {prepare, limit_processes, fork_into,  kill_all, is_empty,
                                         measure, remove_cgroup,   limit_hits, freeze};
