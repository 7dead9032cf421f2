/* Each process carries its tree's number in RLIMIT_RSS, which limits nothing, and which children
 * inherit through setsid, a double fork or an emptied environment. */
#include <signal.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "guest-agent/exec/trees.h"

#define FIRST_MARK ((rlim_t)1 << 50)

/* The host's cgroup limits processes and memory, and was made to size. */
static int prepare(void) {
    return 0;
}

static int limit_processes(int64_t count) {
    return 0;
}

static pid_t fork_into(uint64_t tree) {
    pid_t pid = fork();
    if (pid == 0)
        setrlimit(RLIMIT_RSS, &(struct rlimit){FIRST_MARK + tree, FIRST_MARK + tree});
    return pid < 0 ? -errno : pid;
}

/* Returns whether it found any. */
static bool kill_members(uint64_t tree) {
    bool found = false;
    AUTO_CLOSEDIR DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        uint64_t pid;
        struct rlimit mark;
        if (parse_number(entry->d_name, 10, &pid) &&
            prlimit((pid_t)pid, RLIMIT_RSS, NULL, &mark) == 0 && mark.rlim_max == FIRST_MARK + tree)
            found |= kill((pid_t)pid, SIGKILL) == 0;
    }
    return found;
}

static void kill_all(uint64_t tree) {
    kill_members(tree);
}

/* Asked only of a tree that was killed, so it also kills what was forked meanwhile. */
static bool is_empty(uint64_t tree) {
    return !kill_members(tree);
}

static void measure(uint64_t tree, struct tree_usage *usage) {
}

static bool forget(uint64_t tree) {
    return true;
}

static uint64_t limit_hits(void) {
    return 0;
}

const struct tree_keeper marked_trees = {prepare,  limit_processes, fork_into, kill_all,
                                         is_empty, measure,         forget,    limit_hits};
