/* How the agent holds on to an exec's whole process tree, however it forks. A tree is a cgroup, and
 * has a number. Its limits are a convenience: root in the guest can lift them, and the host's are
 * the ones that bind. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct tree_usage {
    uint64_t cpu_time, oom_kills;
};

/* Logs what is wrong. */
int trees_prepare(void);
/* Besides the interpreters that already run. */
int trees_limit_processes(int64_t count);
/* Forks refused and processes killed for want of memory, in all trees so far. */
uint64_t trees_limit_hits(void);
int trees_freeze(bool is_frozen);
bool trees_are_frozen(void);

uint64_t tree_new_number(void);
/* Making and removing a cgroup is a good part of a short command's cost, so one that has ended
 * cleanly is kept for the next. `usage` is what it has used so far. The second returns whether it
 * has kept the tree, which must be empty. */
uint64_t tree_reuse_or_new(struct tree_usage *ret_usage);
bool tree_keep(uint64_t tree, struct tree_usage usage);
/* Like fork, with the child as the tree's first process; an error is a negative errno. */
pid_t tree_fork(uint64_t tree);
/* Zero if the process is in none. */
uint64_t tree_of(pid_t pid);
void tree_kill(uint64_t tree);
bool tree_is_empty(uint64_t tree);
struct tree_usage tree_measure(uint64_t tree);
/* For a kernel that has no OOM killer to count them. */
void tree_note_oom_kill(uint64_t tree);
/* Fails while it cannot be forgotten yet. */
bool tree_remove(uint64_t tree);
