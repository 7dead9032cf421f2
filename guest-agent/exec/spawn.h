/* Starts one process, in a process tree and a session of its own. */
#pragma once

#include "lib/account.h"
#include "lib/json.h"

#define SPAWN_FDS 6
#define SPAWN_NO_FDS .fds = {-1, -1, -1, -1, -1, -1}

struct spawn {
    const json_t *argv;  /* an array of strings */
    json_t *environment; /* an object of them */
    const char *cwd;
    const struct account *account;
    uint64_t tree;
    int fds[SPAWN_FDS]; /* become descriptors 0 to 5, where they are not -1 */
    bool has_terminal;  /* if the first of them is one, and serves as output too */
    int *start_error; /* if not NULL, the call waits for the program to load, and sets its errno */
};

/* Closes its descriptors. */
void spawn_free(struct spawn *spawn);
#define AUTO_SPAWN __attribute__((cleanup(spawn_free)))

/* Returns the pid. A program that cannot be run is no failure here: as in a shell, the process says
 * so on its standard error, and exits with 126 or 127. */
pid_t spawn_process(const struct spawn *spawn, struct failure *failure);
