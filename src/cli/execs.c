/* ps, logs, wait and kill: for commands that run already. */
#include <signal.h>

#include "cli/commands.h"
#include "cli/event_stream.h"
#include "cli/exec_stream.h"
#include "cli/ids.h"
#include "cli/outcome.h"
#include "cli/sessions.h"
#include "cli/table.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/text.h"

struct watching {
    bool shows_output, wants_json;
    json_t *exit;
    int error; /* of a write */
};

static char *execs_path(const struct invocation *invocation) {
    AUTO_FREE char *session = session_path_of(invocation->arguments[0]);
    return format_string("%s/execs", session);
}

static bool is_running(const json_t *exec) {
    return equal(json_get_string(exec, "state"), "running");
}

static int list(struct invocation *invocation, struct failure *failure) {
    if (!invocation->arguments[0])
        return list_sessions(invocation, failure);
    AUTO_FREE char *path = execs_path(invocation);
    AUTO_JSON json_t *all = client_list_all(&invocation->client, path, failure),
                     *shown = json_array();
    if (!all)
        return failure->error;
    for (size_t i = 0; i < json_array_size(all); i++) {
        json_t *exec = json_array_get(all, i);
        if (!is_running(exec) && !option_of(invocation, "all"))
            continue;
        json_array_append(shown, exec);
        if (invocation->wants_json)
            print_json(exec, true);
        else if (option_of(invocation, "quiet"))
            puts(json_get_string(exec, "exec_id") ?: "");
    }
    if (!invocation->wants_json && !option_of(invocation, "quiet"))
        print_table(shown, "exec_id state exit_code pid started_at command");
    return 0;
}

/* The one that is named, or else the latest in the background. An id to free, or NULL. */
static char *choose_exec(struct invocation *invocation, struct failure *failure) {
    AUTO_FREE char *path = execs_path(invocation);
    if (invocation->arguments[1])
        return id_complete(&invocation->client, path, "exec_id", invocation->arguments[1], failure);
    AUTO_JSON json_t *all = client_list_all(&invocation->client, path, failure);
    for (size_t i = json_array_size(all); i-- > 0;)
        if (json_get_bool(json_array_get(all, i), "background"))
            return copy_string(json_get_string(json_array_get(all, i), "exec_id") ?: "");
    if (all)
        fail(failure, -ENOENT, "the session has no background command; `mayfly ps -a` lists all");
    return NULL;
}

static int call_exec(struct invocation *invocation, const char *id, struct api_call call,
                     json_t **ret_reply, struct failure *failure) {
    AUTO_FREE char *execs = execs_path(invocation);
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "%s/", execs);
    append_escaped(&path, *id ? id : "-");
    buffer_printf(&path, "%s", call.path);
    call.path = path.data;
    return client_call(&invocation->client, &call, ret_reply, failure);
}

static void on_event(void *userdata, const char *name, const json_t *data) {
    struct watching *watching = userdata;
    AUTO_BUFFER struct buffer bytes = {0};
    if (equal(name, "exit")) {
        json_decref(watching->exit);
        watching->exit = json_incref((json_t *)data);
    }
    if (!watching->shows_output)
        return;
    if (watching->wants_json) {
        AUTO_JSON json_t *line = json_pack("{s:s, s:O}", "event", name, "data", data);
        json_append(&bytes, line);
        buffer_printf(&bytes, "\n");
    } else if (equal(name, "stdout") || equal(name, "stderr")) {
        event_append_output(data, &bytes);
    } else if (equal(name, "result") || equal(name, "error")) {
        buffer_printf(&bytes, "%s\n",
                      json_get_string(json_object_get(data, "data"), "text/plain")
                          ?: json_get_string(data, "traceback") ?: "");
    } else if (equal(name, "gap")) {
        log_warning("some output is missing here");
    }
    bool is_error = !watching->wants_json && (equal(name, "stderr") || equal(name, "error"));
    watching->error =
        watching->error
            ?: write_all(is_error ? STDERR_FILENO : STDOUT_FILENO, bytes.data, bytes.size);
}

static bool can_write(void *watching) {
    return ((struct watching *)watching)->error == 0;
}

static int watch(struct invocation *invocation, const char *id, struct watching *watching,
                 struct failure *failure) {
    AUTO_FREE char *session = session_path_of(invocation->arguments[0]);
    const struct exec_stream stream = {session, .on_event = on_event, .goes_on = can_write,
                                       .userdata = watching, .exec_id = *id ? id : "-"};
    return exec_stream_follow(&invocation->client, &stream, failure);
}

/* As the events that the report was made of, but with each stream's output in one. */
static void replay(const json_t *report, struct watching *watching) {
    static const char *const streams[][2] = {{"stdout", "stdout_base64"},
                                             {"stderr", "stderr_base64"}};
    if (json_get_bool(report, "truncated"))
        on_event(watching, "gap", NULL);
    for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
        json_t *encoded = json_object_get(report, streams[i][1]);
        AUTO_JSON json_t *data = json_pack("{s:O}", encoded ? "base64" : "text",
                                           encoded ?: json_object_get(report, streams[i][0]));
        on_event(watching, streams[i][0], data);
    }
    const json_t *results = json_object_get(report, "results");
    for (size_t i = 0; i < json_array_size(results); i++) {
        AUTO_JSON json_t *data = json_pack("{s:O}", "data", json_array_get(results, i));
        on_event(watching, "result", data);
    }
    if (json_is_object(json_object_get(report, "error")))
        on_event(watching, "error", json_object_get(report, "error"));
}

static int logs(struct invocation *invocation, struct failure *failure) {
    AUTO_FREE char *id = choose_exec(invocation, failure);
    AUTO_JSON json_t *report = NULL;
    struct watching watching = {true, invocation->wants_json};
    int result = !id ? failure->error
                 : option_of(invocation, "follow")
                     ? watch(invocation, id, &watching, failure)
                     : call_exec(invocation, id, (struct api_call){"GET", ""}, &report, failure);
    if (report && invocation->wants_json)
        print_json(report, true);
    else if (report)
        replay(report, &watching);
    json_decref(watching.exit);
    if (watching.error == -EPIPE)
        return 128 + SIGPIPE;
    return watching.error ? fail_because(failure, watching.error, "cannot write the output")
                          : result;
}

static int wait_for_exit(struct invocation *invocation, struct failure *failure) {
    AUTO_FREE char *id = choose_exec(invocation, failure);
    struct watching watching = {0};
    if (!id || watch(invocation, id, &watching, failure) < 0)
        return failure->error;
    AUTO_JSON json_t *exit = watching.exit;
    if (invocation->wants_json)
        print_json(exit, true);
    return exit_status_of(exit);
}

static int send_signal(struct invocation *invocation, struct failure *failure) {
    AUTO_FREE char *id = choose_exec(invocation, failure);
    AUTO_JSON json_t *body =
        json_pack("{s:s}", "signal", option_of(invocation, "signal") ?: "KILL");
    return id ? call_exec(invocation, id, (struct api_call){"POST", "/signal", .json = body}, NULL,
                          failure)
              : failure->error;
}

static const struct flag list_flags[] = {
    {"all", NULL, "Also the session's commands that have ended.", 'a'},
    {"quiet", NULL, "Print the ids alone.", 'q'},
    {0},
};

static const struct flag log_flags[] = {{"follow", NULL, "Go on until it ends.", 'f'}, {0}};

static const struct flag kill_flags[] = {
    {"signal", "NAME", "Such as INT or TERM; KILL, which ends all that it has started.", 's'}, {0}};

#define OR_THE_LATEST "\nWith no EXEC, it is the latest that was started in the background."

const struct verb exec_verbs[] = {
    {"ps",
     NULL,
     "[SESSION]",
     "List the commands that run in a session; with none, the sessions.",
     "mayfly ps --all $id",
     0,
     1,
     list,
     {list_flags}},
    {"logs",
     NULL,
     "SESSION [EXEC]",
     "Print a command's output so far." OR_THE_LATEST,
     "mayfly exec -d $id -- npm run dev; mayfly logs -f $id",
     1,
     2,
     logs,
     {log_flags}},
    {"wait", NULL, "SESSION [EXEC]", "Wait for a command to end, and exit as it did." OR_THE_LATEST,
     "mayfly wait $id $(mayfly exec -d $id -- make test)", 1, 2, wait_for_exit},
    {"kill",
     NULL,
     "SESSION EXEC",
     "Send a signal to a command. The session goes on.",
     "mayfly kill --signal TERM $id $exec",
     2,
     2,
     send_signal,
     {kill_flags}},
    {0},
};
