/* The trees all lie in one cgroup that leaves the agent some memory, process slots and CPU time. */
#include "guest-agent/exec/trees.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "guest-agent/platform.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"

#define ROOT "/sys/fs/cgroup"
#define RESERVED_MEMORY (48 * MIB)

static int work = -1;
/* The trees of the latest kills that the kernel has not counted. */
static uint64_t victims[64], victim_count;

static uint64_t spare;
static struct tree_usage spare_usage;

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

uint64_t tree_reuse_or_new(struct tree_usage *ret_usage) {
    uint64_t tree = spare;
    *ret_usage = tree ? spare_usage : (struct tree_usage){0};
    spare = 0;
    return tree ?: tree_new_number();
}

/* Not one in which a container engine has made cgroups. */
bool tree_keep(uint64_t tree, struct tree_usage usage) {
    struct stat status;
    if (spare || !platform->has_own_kernel || usage.oom_kills > 0 ||
        fstatat(work, name_of(tree, "").text, &status, 0) < 0 || status.st_nlink > 2)
        return false;
    spare = tree;
    spare_usage = usage;
    return true;
}

int trees_prepare(void) {
    struct sysinfo system;
    if (sysinfo(&system) < 0 ||
        write_text(AT_FDCWD, ROOT "/cgroup.subtree_control", "+cpu +memory +pids") < 0 ||
        mkdir(ROOT "/work", 0755) < 0)
        return log_errno("cannot make the commands' cgroup");

    work = open(ROOT "/work", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uint64_t memory = system.totalram * system.mem_unit;
    /* Linux counts a cgroup's CPU time without the controller, and gVisor does not. */
    const char *controllers = platform->has_own_kernel ? "+memory" : "+cpu +memory";
    if (write_text(work, "cgroup.subtree_control", "%s", controllers) < 0 ||
        write_text(work, "memory.max", "%lu", memory - RESERVED_MEMORY) < 0)
        return log_errno("cannot limit the commands' cgroup");
    return 0;
}

int trees_limit_processes(int64_t count) {
    return write_text(work, "pids.max", "%ld", count + read_counter(work, "pids.current", ""));
}

pid_t tree_fork(uint64_t tree) {
    struct name name = name_of(tree, "");
    if (mkdirat(work, name.text, 0755) < 0 && errno != EEXIST)
        return -errno;
    AUTO_CLOSE int cgroup = openat(work, name.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = cgroup};
    pid_t pid = cgroup < 0 ? -1 : (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    return pid < 0 ? -errno : pid;
}

uint64_t tree_of(pid_t pid) {
    static const char prefix[] = "/work/exec-";
    char path[32], text[128];
    snprintf(path, sizeof path, "/proc/%d/cgroup", pid);
    read_text(AT_FDCWD, path, text, sizeof text);
    const char *found = strstr(text, prefix);
    return found ? strtoull(found + strlen(prefix), NULL, 10) : 0;
}

void tree_kill(uint64_t tree) {
    write_text(work, name_of(tree, "cgroup.kill").text, "1");
}

bool tree_is_empty(uint64_t tree) {
    return read_counter(work, name_of(tree, "cgroup.events").text, "populated") == 0;
}

struct tree_usage tree_measure(uint64_t tree) {
    struct tree_usage usage = {read_counter(work, name_of(tree, "cpu.stat").text, "usage_usec"),
                               read_counter(work, name_of(tree, "memory.events").text, "oom_kill")};
    for (size_t i = 0; i < ARRAY_SIZE(victims); i++)
        usage.oom_kills += victims[i] == tree;
    return usage;
}

void tree_note_oom_kill(uint64_t tree) {
    victims[victim_count++ % ARRAY_SIZE(victims)] = tree;
}

bool tree_remove(uint64_t tree) {
    return unlinkat(work, name_of(tree, "").text, AT_REMOVEDIR) == 0 || errno == ENOENT;
}

uint64_t trees_limit_hits(void) {
    return read_counter(work, "pids.events", "max") +
           read_counter(work, "memory.events", "oom_kill") + victim_count;
}

int trees_freeze(bool is_frozen) {
    return write_text(work, "cgroup.freeze", "%d", is_frozen);
}

bool trees_are_frozen(void) {
    return read_counter(work, "cgroup.events", "frozen") == 1;
}
