/* Turns an exec's `argv`, `command` or `code` into the arguments of a process. */
#pragma once

#include "base/json.h"
#include "guest-agent/account.h"

struct command {
    json_t *argv;
    char *script;        /* a file made for this command, or NULL */
    bool reports_events; /* writes results and errors to COMMAND_EVENTS_FD */
};

#define COMMAND_EVENTS_FD 3

int command_prepare(struct command *command, const json_t *request, uint64_t number,
                    const struct account *account, struct failure *failure);
/* Also removes the script. */
void command_free(struct command *command);
