#include "guest-agent/exec/command.h"

#include "guest-agent/platform.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

/* Linux takes at most 128 KiB in one argument. A longer command becomes a script. */
#define ARGUMENT_MAX (100 * KIB)

static void add(struct command *command, const char *argument) {
    json_array_append_new(command->argv, json_string(argument));
}

static int add_script(struct command *command, const json_t *source, uint64_t number,
                      const struct account *account, struct failure *failure) {
    command->script = format_string(AGENT_RUN_DIR "/exec-%lu.sh", number);
    add(command, command->script);
    int result = account_give_file(account, command->script, json_string_value(source),
                                   json_string_length(source));
    return result < 0 ? fail_because(failure, result, "cannot store the command") : 0;
}

int command_prepare(struct command *command, const json_t *request, uint64_t number,
                    const struct account *account, struct failure *failure) {
    *command = (struct command){.argv = json_array()};
    if (json_array_extend(command->argv, json_object_get(request, "argv")) == 0)
        return 0;
    json_t *line = json_object_get(request, "command");
    add(command, access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh");
    if (json_get_bool(request, "login"))
        add(command, "-l");
    if (json_string_length(line) > ARGUMENT_MAX)
        return add_script(command, line, number, account, failure);
    add(command, "-c");
    add(command, "--");
    json_array_append(command->argv, line);
    return 0;
}

void command_free(struct command *command) {
    if (command->script)
        unlink(command->script);
    free(command->script);
    json_decref(command->argv);
    *command = (struct command){0};
}
