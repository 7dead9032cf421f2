/* run_code and run_command. */
#include "cli/event_stream.h"
#include "cli/exec_stream.h"
#include "cli/mcp/tools.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"

struct running {
    struct tool_call *call;
    char exec_id[32];
    bool has_error;
};

static void add_result(struct answer *answer, const json_t *bundle) {
    AUTO_BUFFER struct buffer image = {0};
    const char *encoded =
        json_get_string(bundle, "image/png") ?: json_get_string(bundle, "image/jpeg");
    if (!encoded || !append_unbase64(&image, encoded) ||
        !answer_add_image(answer, image.data, image.size))
        answer_say(answer, "%s", json_get_string(bundle, "text/markdown") ?: json_get_string(bundle, "text/plain") ?: "");
}

static void add_exit(const struct running *running, const json_t *exit) {
    struct answer *answer = &running->call->answer;
    answer->is_error = json_get_integer(exit, "exit_code") != 0;
    if (json_get_bool(exit, "timed_out"))
        answer_say(answer, "[it timed out; timeout_s gives it longer]");
    else if (json_get_string(exit, "terminated"))
        answer_say(answer, "[the sandbox ended under it: %s]",
                   json_get_string(exit, "cause") ?: json_get_string(exit, "terminated"));
    else if (answer->is_error && !running->has_error)
        answer_say(answer, "[exit code %ld%s]", json_get_integer(exit, "exit_code"),
                   json_get_bool(exit, "oom_killed") ? ", out of memory" : "");
    const json_t *refused = json_object_get(exit, "refused");
    for (size_t i = 0; i < json_array_size(refused); i++)
        answer_say(answer, "[%s was refused: %s]",
                   json_get_string(json_array_get(refused, i), "destination") ?: "",
                   json_get_string(json_array_get(refused, i), "detail") ?: "");
    if (json_get_bool(exit, "context_restarted"))
        answer_say(answer, "[the interpreter has restarted, without its variables]");
}

static void on_event(void *userdata, const char *name, const json_t *data) {
    struct running *running = userdata;
    struct answer *answer = &running->call->answer;
    AUTO_BUFFER struct buffer bytes = {0};
    if (equal(name, "start")) {
        snprintf(running->exec_id, sizeof running->exec_id, "%s",
                 json_get_string(data, "exec_id") ?: "");
    } else if (equal(name, "stdout") || equal(name, "stderr")) {
        event_append_output(data, &bytes);
        answer_add(answer, bytes.data, bytes.size);
    } else if (equal(name, "gap")) {
        answer->left_out += json_get_integer(data, "bytes");
    } else if (equal(name, "result")) {
        add_result(answer, json_object_get(data, "data"));
    } else if (equal(name, "error")) {
        running->has_error = true;
        answer_say(answer, "%s", json_get_string(data, "traceback") ?: "");
    } else if (equal(name, "exit")) {
        add_exit(running, data);
    }
}

/* Not before it has started, or it could not be stopped. */
static bool goes_on(void *userdata) {
    const struct running *running = userdata;
    return !running->call->is_cancelled || !*running->exec_id;
}

/* Takes the reference to `exec`. A cell is interrupted, so that its variables stay. */
static int run(struct tool_call *call, json_t *exec, struct failure *failure) {
    AUTO_JSON json_t *body = exec;
    AUTO_FREE char *session = session_path_of(call->session_id);
    json_object_set(body, "timeout_s", json_object_get(call->arguments, "timeout_s"));
    struct running running = {call};
    int result = exec_stream_follow(
        &call->client, &(struct exec_stream){session, body, NULL, on_event, goes_on, &running},
        failure);
    if (result == -ECANCELED) {
        AUTO_FREE char *route = format_string("%s/execs/%s/signal", session, running.exec_id);
        AUTO_JSON json_t *signal =
            json_pack("{s:s}", "signal", json_object_get(body, "code") ? "INT" : "KILL");
        return client_call(&call->client, &(struct api_call){"POST", route, .json = signal}, NULL,
                           failure);
    }
    return result;
}

int tool_run_code(struct tool_call *call, struct failure *failure) {
    return run(call,
               json_pack("{s:O, s:s*}", "code", json_object_get(call->arguments, "code"),
                         "language", json_get_string(call->arguments, "language")),
               failure);
}

int tool_run_command(struct tool_call *call, struct failure *failure) {
    return run(call,
               json_pack("{s:O, s:O*}", "command", json_object_get(call->arguments, "command"),
                         "stdin", json_object_get(call->arguments, "stdin")),
               failure);
}
