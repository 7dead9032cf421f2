#include "core/http/e2b/processes.h"

#include "core/http/e2b/adapt.h"
#include "core/http/server/connect_framing.h"
#include "core/http/server/problem.h"
#include "core/http/v1/execs.h"
#include "core/http/v1/sessions.h"
#include "core/http/v1/upload.h"
#include "core/sandbox/agent_call.h"
#include "core/session/open_execs.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define BASH "/bin/bash"

static const struct field config_fields[] = {
    {"cmd", FIELD_STRING, 1, PATH_BYTES_MAX},
    {"args", FIELD_LIST, 0, SOURCE_BYTES_MAX},
    {"envs", FIELD_MAP, 0, ENV_BYTES_MAX},
    {"cwd", FIELD_STRING, 0, PATH_BYTES_MAX},
    {0},
};

static const struct field pty_fields[] = {{"size", FIELD_OBJECT, .members = terminal_fields}, {0}};

const struct field e2b_start_fields[] = {
    {"process", FIELD_OBJECT, .members = config_fields},
    {"pty", FIELD_OBJECT, .members = pty_fields},
    {"tag", FIELD_STRING, 0, NAME_BYTES_MAX},
    {"stdin", FIELD_BOOLEAN},
    {0},
};

static const struct field selector_fields[] = {
    {"pid", FIELD_INTEGER, 0, UINT32_MAX},
    {"tag", FIELD_STRING, 0, NAME_BYTES_MAX},
    {0},
};

static const struct field input_fields[] = {
    {"stdin", FIELD_STRING, 0, EXEC_BODY_MAX},
    {"pty", FIELD_STRING, 0, EXEC_BODY_MAX},
    {0},
};

const struct field e2b_process_fields[] = {
    {"process", FIELD_OBJECT, .members = selector_fields},
    {"input", FIELD_OBJECT, .members = input_fields},
    {"pty", FIELD_OBJECT, .members = pty_fields},
    {"signal", FIELD_WORD},
    {0},
};

struct lookup {
    struct request *request;
    void (*then)(struct request *request, const json_t *process);
};

static const char *argument_at(const json_t *config, size_t index) {
    return json_string_value(json_array_get(json_object_get(config, "args"), index));
}

/* A shell line goes as our own "command", which may be longer than an argument can. */
static json_t *program_of(const json_t *config) {
    json_t *arguments = json_object_get(config, "args");
    if (equal(json_get_string(config, "cmd"), BASH) && json_array_size(arguments) == 3 &&
        equal(argument_at(config, 0), "-l") && equal(argument_at(config, 1), "-c"))
        return json_pack("{s:O, s:b}", "command", json_array_get(arguments, 2), "login", true);
    json_t *argv = json_pack("[O]", json_object_get(config, "cmd"));
    json_array_extend(argv, arguments);
    return json_pack("{s:o}", "argv", argv);
}

/* The client's deadline is the command's too. With none, it runs for as long as it may. */
void e2b_start(struct request *request) {
    AUTO_JSON json_t *given = json_incref(request->body);
    const json_t *config = json_object_get(given, "process"), *pty = json_object_get(given, "pty");
    uint64_t timeout_ms = 0;
    if (!json_object_get(config, "cmd") ||
        !parse_number(request_header(request, "Connect-Timeout-Ms") ?: "0", 10, &timeout_ms)) {
        refuse(request, INVALID_REQUEST,
               "give \"process.cmd\", and any Connect-Timeout-Ms in digits");
        return;
    }
    e2b_replace_body(request, program_of(config));
    json_object_update_new(
        request->body,
        json_pack("{s:O*, s:O*, s:O*, s:o*, s:b, s:b}", "env", json_object_get(config, "envs"),
                  "cwd", json_object_get(config, "cwd"), "tag", json_object_get(given, "tag"),
                  "pty", pty ? json_incref(json_object_get(pty, "size")) ?: json_object() : NULL,
                  "stdin_open", pty || !json_is_false(json_object_get(given, "stdin")), "from_home",
                  e2b_starts_from_home(request->session)));
    request_note(request, "has_terminal", json_boolean(pty));
    if (e2b_add_user(request, request->body))
        start_exec_with(request, MIN((double)timeout_ms / 1000, SECONDS_MAX), OUTPUT_BYTES_MAX);
}

static void append_event(struct buffer *text, const char *name, json_t *value) {
    connect_append(text, json_pack("{s:{s:o}}", "event", name, value));
}

static void append_output(struct request *request, bool is_error, const char *bytes, size_t size,
                          struct buffer *text) {
    AUTO_BUFFER struct buffer encoded = {0};
    append_base64(&encoded, bytes, size);
    const char *name = json_get_bool(request->notes, "has_terminal") ? "pty"
                       : is_error                                    ? "stderr"
                                                                     : "stdout";
    append_event(text, "data",
                 json_pack("{s:o}", name, json_stringn_nocheck(encoded.data, encoded.size)));
}

/* Death by a signal is -1 to the SDKs. */
static void append_exit(struct request *request, const json_t *exit, struct buffer *text) {
    const char *signal = json_get_string(exit, "signal");
    int code = signal ? -1 : (int)json_get_integer(exit, "exit_code");
    AUTO_FREE char *status =
        signal ? format_string("signal: %s%s", equal(signal, "KILL") ? "killed" : signal,
                               json_get_bool(exit, "oom_killed") ? ", out of memory" : "")
               : format_string("exit status %d", code);
    if (json_object_get(exit, "terminated"))
        request_note(request, "problem", problem_session_ended(request->session));
    else if (json_get_bool(exit, "timed_out"))
        request_note(request, "problem", problem_new(GUEST_UNRESPONSIVE, "the command timed out"));
    else
        append_event(text, "end",
                     json_pack("{s:i, s:b, s:s, s:s*}", "exitCode", code, "exited", !signal,
                               "status", status, "error", code ? status : NULL));
}

void e2b_append_process_event(struct request *request, const struct exec_event *event,
                              struct buffer *text) {
    if (event->kind == FRAME_START)
        append_event(text, "start",
                     json_pack("{s:I}", "pid",
                               (json_int_t)(json_get_integer(event->data, "pid") & INT32_MAX)));
    else if (event->kind == FRAME_STDOUT || event->kind == FRAME_STDERR)
        append_output(request, event->kind == FRAME_STDERR, event->bytes, event->size, text);
    else if (event->kind == FRAME_GAP)
        append_output(request, true, E2B_LOST_OUTPUT, strlen(E2B_LOST_OUTPUT), text);
    else if (event->kind == FRAME_EXIT)
        append_exit(request, event->data, text);
}

/* Nothing of what the guest says passes unread. */
static json_t *describe(const json_t *told) {
    const json_t *argv = json_object_get(told, "argv");
    const char *command = json_get_string(told, "command"), *name;
    json_t *arguments =
        command ? json_pack("[s*, s, s]", json_get_bool(told, "login") ? "-l" : NULL, "-c", command)
                : json_array();
    for (size_t i = 1; i < json_array_size(argv); i++)
        json_array_append_new(arguments, json_string(json_string_value(json_array_get(argv, i))));
    json_t *variables = json_object(), *value;
    json_object_foreach (json_object_get(told, "env"), name, value)
        json_object_set_new(variables, name, json_string(json_string_value(value)));
    return json_pack("{s:I, s:s*, s:{s:s, s:o, s:o, s:s*}}", "pid",
                     (json_int_t)(json_get_integer(told, "pid") & INT32_MAX), "tag",
                     json_get_string(told, "tag"), "config", "cmd",
                     command ? BASH : json_string_value(json_array_get(argv, 0)) ?: "", "args",
                     arguments, "envs", variables, "cwd", json_get_string(told, "cwd"));
}

static void on_listed(void *request, json_t *reply, const struct failure *failure) {
    const json_t *items = json_object_get(reply, "items");
    AUTO_JSON json_t *processes = json_array();
    for (size_t i = 0; i < MIN(json_array_size(items), OPEN_EXECS_MAX); i++)
        json_array_append_new(processes, describe(json_array_get(items, i)));
    if (failure)
        reply_problem(request, problem_from_guest(request, failure));
    else
        reply_json(request, 200, json_pack("{s:O}", "processes", processes));
}

void e2b_list_processes(struct request *request) {
    agent_ask(request->session->sandbox, json_pack("{s:s}", "op", "processes"), 0, on_listed,
              request);
}

static void on_looked_up(void *userdata, json_t *reply, const struct failure *failure) {
    AUTO_FREE struct lookup *lookup = userdata;
    struct request *request = lookup->request;
    const json_t *process = json_array_get(json_object_get(reply, "items"), 0);
    if (failure) {
        reply_problem(request, problem_from_guest(request, failure));
    } else if (!is_exec_id(json_get_string(process, "id"))) {
        refuse(request, NOT_FOUND, "no such command is running");
    } else {
        request->parameters[1] = copy_string(json_get_string(process, "id"));
        lookup->then(request, process);
    }
}

/* Leaves the exec's id as the second parameter, where our own routes have it. */
static void look_up(struct request *request, void (*then)(struct request *, const json_t *)) {
    json_t *selector = json_object_get(request->body, "process");
    if (json_object_size(selector) == 0) {
        refuse(request, INVALID_REQUEST, "\"process\" must have a \"pid\" or a \"tag\"");
        return;
    }
    struct lookup *lookup = NEW(struct lookup);
    *lookup = (struct lookup){request, then};
    json_t *operation = json_pack("{s:s}", "op", "processes");
    json_object_update(operation, selector);
    agent_ask(request->session->sandbox, operation, 0, on_looked_up, lookup);
}

/* From the first output that no client has had. The start is long past, so it is made up. */
static void attach(struct request *request, const json_t *process) {
    request_note(request, "has_terminal", json_boolean(json_get_bool(process, "has_terminal")));
    request_note(request, "pid", json_integer(json_get_integer(process, "pid") & INT32_MAX));
    follow_exec(request, MAX(json_get_integer(process, "last_seen"), 1));
}

void e2b_attach(struct request *request) {
    look_up(request, attach);
}

void e2b_append_process_opening(struct request *request, struct buffer *text) {
    if (json_object_get(request->notes, "pid"))
        append_event(text, "start",
                     json_pack("{s:O}", "pid", json_object_get(request->notes, "pid")));
}

static void send_bytes(struct request *request, const char *base64, bool closes) {
    AUTO_BUFFER struct buffer bytes = {0};
    if (!append_unbase64(&bytes, base64)) {
        refuse(request, INVALID_REQUEST, "\"input\" must be in base64");
        return;
    }
    request_divert(request, e2b_reply_nothing);
    upload_bytes_to_agent(
        request,
        json_pack("{s:s, s:s, s:b}", "op", "input", "id", request->parameters[1], "close", closes),
        &bytes);
}

static void send_input(struct request *request, const json_t *process) {
    const json_t *input = json_object_get(request->body, "input");
    send_bytes(request, json_get_string(input, "stdin") ?: json_get_string(input, "pty") ?: "", false);
}

void e2b_send_input(struct request *request) {
    look_up(request, send_input);
}

static void close_input(struct request *request, const json_t *process) {
    send_bytes(request, "", true);
}

void e2b_close_input(struct request *request) {
    look_up(request, close_input);
}

static void send_signal(struct request *request, const json_t *process) {
    const char *name = after_prefix(json_get_string(request->body, "signal") ?: "", "SIGNAL_");
    if (name)
        json_object_set_new(request->body, "signal", json_string(name));
    request_divert(request, e2b_reply_nothing);
    signal_exec(request);
}

void e2b_send_signal(struct request *request) {
    look_up(request, send_signal);
}

static void resize(struct request *request, const json_t *process) {
    json_t *size = json_object_get(json_object_get(request->body, "pty"), "size");
    e2b_replace_body(request, json_incref(size) ?: json_object());
    request_divert(request, e2b_reply_nothing);
    resize_exec(request);
}

void e2b_resize(struct request *request) {
    look_up(request, resize);
}
