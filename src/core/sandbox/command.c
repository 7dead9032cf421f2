#include "core/sandbox/command.h"

#include "core/sandbox/agent_call.h"
#include "lib/wait.h"

struct run {
    struct command *command;
    struct agent_call *call;
    struct future done;
};

static bool on_frame(void *userdata, const struct frame *frame) {
    struct run *run = userdata;
    struct command *command = run->command;
    AUTO_JSON json_t *exit = frame->kind == FRAME_EXIT ? frame_json(frame) : NULL;
    command->exit_code = json_get_integer(exit, "exit_code") ?: command->exit_code;
    command->timed_out |= json_get_bool(exit, "timed_out");
    if (frame->kind == FRAME_STDOUT || frame->kind == FRAME_STDERR)
        command->on_output(command, frame->data, frame->size);
    if (frame->kind == FRAME_END) {
        agent_call_close(&run->call);
        future_set(&run->done, NULL);
    }
    return true;
}

static void on_failed(void *run, const struct failure *failure) {
    future_set(&((struct run *)run)->done, failure);
}

int command_run(struct sandbox *sandbox, json_t *exec, struct command *command,
                struct failure *failure) {
    static const struct agent_handler handler = {on_frame, on_failed, .has_events = true};
    struct run run = {command};
    command->exit_code = 0;
    json_object_set_new(exec, "op", json_string("exec"));
    run.call = agent_call_open(sandbox, exec, &handler, &run);
    agent_call_set_patience(run.call, isolation_settings()->start_timeout_s * SECOND);
    agent_call_set_time_limit(run.call, command->time_limit);
    agent_call_send_end(run.call);
    return future_await(&run.done, NULL, failure);
}
