/* Turns an exec's `argv` or `command` into the arguments of a process. */
#pragma once

#include "lib/account.h"
#include "lib/json.h"

struct command {
    json_t *argv;
    char *script; /* a file made for this command, or NULL */
};

int command_prepare(struct command *command, const json_t *request, uint64_t number,
                    const struct account *account, struct failure *failure);
/* Also removes the script. */
void command_free(struct command *command);
