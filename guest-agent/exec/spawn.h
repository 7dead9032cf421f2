/* Starts one process, in a process tree and a session of its own. */
#pragma once

#include "base/json.h"
#include "guest-agent/account.h"

#define SPAWN_FDS 4

struct spawn {
    const json_t *argv, *environment; /* arrays of strings */
    const char *cwd;
    const struct account *account;
    uint64_t tree;
    int fds[SPAWN_FDS]; /* become descriptors 0 to 3, where they are not -1 */
};

/* Returns the pid. A program that cannot be run is no failure here: as in a shell, the process says
 * so on its standard error, and exits with 126 or 127. */
pid_t spawn_process(const struct spawn *spawn, struct failure *failure);
