#include "guest-agent/oom_killer.h"

#include <fcntl.h>
#include <signal.h>

#include "guest-agent/exec/trees.h"
#include "guest-agent/freezing.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/io.h"
#include "lib/text.h"

/* A tree that loses this many in a row makes them faster than they are killed, and goes whole. */
#define KILLS_BEFORE_ALL 3
#define IN_A_ROW (3 * SECOND)
#define DEATH_PATIENCE (5 * SECOND)
#define DEATH_POLL_US 1000

static uint64_t resident_pages(uint64_t pid) {
    char path[32], text[128], *rest;
    snprintf(path, sizeof path, "/proc/%lu/statm", pid);
    read_text(AT_FDCWD, path, text, sizeof text);
    strtoull(text, &rest, 10);
    return strtoull(rest, NULL, 10);
}

static pid_t find_largest(void) {
    uint64_t largest = 0, most = 0, pid, pages;
    AUTO_CLOSEDIR DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        if (parse_number(entry->d_name, 10, &pid) && (pages = resident_pages(pid)) > most &&
            tree_of((pid_t)pid)) {
            largest = pid;
            most = pages;
        }
    }
    return (pid_t)largest;
}

static void kill_process(pid_t pid) {
    static uint64_t last_tree, last_time, streak;
    uint64_t tree = tree_of(pid);
    streak = tree == last_tree && monotonic_now() < last_time + IN_A_ROW ? streak + 1 : 1;
    tree_note_oom_kill(tree);
    if (streak >= KILLS_BEFORE_ALL)
        tree_kill(tree);
    kill(pid, SIGKILL);
    for (uint64_t deadline = monotonic_now() + DEATH_PATIENCE;
         resident_pages(pid) > 0 && monotonic_now() < deadline;)
        usleep(DEATH_POLL_US);
    last_tree = tree;
    last_time = monotonic_now();
}

/* The rest stand still meanwhile, or they would fill the little room that the host has left. */
void oom_kill(void) {
    trees_freeze(true);
    pid_t pid = find_largest();
    if (pid > 0)
        kill_process(pid);
    trees_freeze(guest_is_frozen());
}
