/* How the agent holds on to an exec's whole process tree, however it forks. A tree has a number.
 * Its limits are a convenience: root in the guest can lift them, and the host's are the wall. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/failure.h"

struct tree_usage {
    uint64_t cpu_time, oom_kills;
};

struct tree_keeper {
    int (*prepare)(void); /* logs what is wrong */
    /* Besides the interpreters that already run. */
    int (*limit_processes)(int64_t count);
    /* Like fork, with the child as the tree's first process; an error is a negative errno. */
    pid_t (*fork)(uint64_t tree);
    void (*kill)(uint64_t tree);
    bool (*is_empty)(uint64_t tree);
    /* Improves on what the first process's own accounts say. */
    void (*measure)(uint64_t tree, struct tree_usage *usage);
    /* Fails while it cannot be forgotten yet. */
    bool (*remove)(uint64_t tree);
    /* Forks refused and processes killed for want of memory, in all trees so far. */
    uint64_t (*limit_hits)(void);
    /* Optional: stops or continues all trees. */
    int (*freeze)(bool is_frozen);
};

uint64_t tree_new_number(void);

/* Under Linux, and under gVisor, whose cgroups do nothing. */
extern const struct tree_keeper cgroup_trees, marked_trees;
/* The one in use. */
extern const struct tree_keeper *trees;
