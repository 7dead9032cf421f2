/* A command that the core runs in a sandbox for its own ends. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "lib/task.h"

struct command {
    uint64_t time_limit;
    void (*on_output)(struct command *command, const char *data, size_t size);

    int64_t exit_code;
    bool timed_out;
};

/* Takes the exec. One that exits with an error has not failed. */
WAITS int command_run(struct sandbox *sandbox, json_t *exec, struct command *command,
                      struct failure *failure);
