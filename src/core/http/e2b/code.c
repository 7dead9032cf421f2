#include "core/http/e2b/code.h"

#include "core/http/e2b/adapt.h"
#include "core/http/server/problem.h"
#include "core/http/v1/execs.h"
#include "core/http/v1/sessions.h"
#include "core/sandbox/agent_call.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"

#define CONTEXT_ID_CAPACITY 21

static const char *const languages[] = {"python", "javascript", "js",   "typescript", "ts",
                                        "java",   "r",          "bash", NULL};

const struct field e2b_cell_fields[] = {
    {"code", FIELD_STRING, 0, SOURCE_BYTES_MAX},
    {"language", FIELD_CHOICE, .words = languages},
    {"context_id", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"env_vars", FIELD_MAP, 0, ENV_BYTES_MAX},
    {0},
};

const struct field e2b_context_fields[] = {
    {"language", FIELD_CHOICE, .words = languages},
    {"cwd", FIELD_STRING, 0, PATH_BYTES_MAX},
    {0},
};

static const char *language_of(const json_t *body) {
    const char *name = json_get_string(body, "language");
    return equal(name, "js") ? "javascript" : equal(name, "ts") ? "typescript" : name;
}

/* The SDK decodes each piece that arrives by itself, so no character may take two bytes. Takes the
 * reference. */
static void append_line(struct buffer *text, json_t *line) {
    AUTO_FREE char *dumped = json_dumps(line, JSON_COMPACT | JSON_ENSURE_ASCII);
    buffer_append(text, dumped, strlen(dumped));
    buffer_append(text, "\n", 1);
    json_decref(line);
}

void e2b_append_cell_error(struct buffer *text, const char *name, const char *value) {
    append_line(text, json_pack("{s:s, s:s, s:s, s:s}", "type", "error", "name", name, "value",
                                value, "traceback", ""));
}

/* E2B shows a string without the quotes of its repr. */
static json_t *unquoted(json_t *value) {
    const char *text = json_string_value(value);
    size_t size = json_string_length(value);
    return size >= 2 && strchr("'\"", *text) && *text && text[size - 1] == *text
               ? json_stringn(text + 1, size - 2)
               : json_incref(value);
}

static json_t *describe_result(const struct exec_event *event) {
    static const char *const names[][2] = {
        {"text/plain", "text"},        {"text/html", "html"},
        {"text/markdown", "markdown"}, {"text/latex", "latex"},
        {"image/svg+xml", "svg"},      {"image/png", "png"},
        {"image/jpeg", "jpeg"},        {"application/pdf", "pdf"},
        {"application/json", "json"},  {"application/javascript", "javascript"},
        {"e2b/chart", "chart"},        {"e2b/data", "data"},
    };
    AUTO_JSON json_t *rest = json_copy(json_object_get(event->data, "data"));
    json_t *result = json_pack("{s:s, s:b}", "type", "result", "is_main_result", event->is_value);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        json_object_set(result, names[i][1], json_object_get(rest, names[i][0]));
        json_object_del(rest, names[i][0]);
    }
    json_object_set_new(result, "text", unquoted(json_object_get(result, "text")));
    static const char *const structured[] = {"json", "chart", "data"};
    for (size_t i = 0; i < ARRAY_SIZE(structured); i++) {
        const char *text = json_get_string(result, structured[i]);
        json_object_set_new(result, structured[i],
                            text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL);
    }
    json_object_update_missing(result, rest);
    return result;
}

/* An end that no exception has explained. */
static void append_exit(struct request *request, const json_t *exit, struct buffer *text) {
    AUTO_FREE char *status = format_string("exit status %ld", json_get_integer(exit, "exit_code"));
    bool has_failed = json_get_integer(exit, "exit_code") != 0;
    bool has_restarted = json_get_bool(exit, "context_restarted");
    if (json_object_get(exit, "terminated"))
        request_note(request, "is_terminated", json_true());
    else if (has_restarted && !has_failed)
        append_line(text,
                    json_pack("{s:s, s:s}", "type", "stderr", "text",
                              "mayfly: the interpreter has restarted, without its variables\n"));
    else if (json_get_bool(request->notes, "has_error") || !has_failed)
        return;
    else if (json_get_bool(exit, "oom_killed"))
        e2b_append_cell_error(text, "MemoryError", "the interpreter ran out of memory");
    else
        e2b_append_cell_error(text, has_restarted ? "ContextRestarted" : "ExitError", status);
}

static void append_event(struct request *request, const struct exec_event *event,
                         struct buffer *text) {
    json_t *line = NULL;
    switch (event->kind) {
    case FRAME_START:
        line = json_pack("{s:s, s:I}", "type", "number_of_executions", "execution_count",
                         (json_int_t)event->cell);
        break;
    case FRAME_STDOUT:
    case FRAME_STDERR:
        line = json_pack(
            "{s:s, s:o, s:I}", "type", event->kind == FRAME_STDOUT ? "stdout" : "stderr", "text",
            json_repaired(event->bytes, event->size), "timestamp", (json_int_t)wall_now() * 1000);
        break;
    case FRAME_GAP:
        line = json_pack("{s:s, s:s}", "type", "stderr", "text", E2B_LOST_OUTPUT);
        break;
    case FRAME_RESULT:
        line = describe_result(event);
        break;
    case FRAME_ERROR:
        request_note(request, "has_error", json_true());
        line = json_pack("{s:s}", "type", "error");
        json_object_update(line, event->data);
        break;
    default:
        append_exit(request, event->data, text);
    }
    if (line)
        append_line(text, line);
}

static void append_keep_alive(struct request *request, struct buffer *text) {
    append_line(text, json_pack("{s:s}", "type", "keepalive"));
}

/* The SDK takes any end of the stream for the cell's, so only a broken one can say otherwise. */
static bool append_end(struct request *request, uint64_t sequence, const json_t *problem,
                       struct buffer *text) {
    return !problem && !json_get_bool(request->notes, "is_terminated");
}

const struct event_format e2b_cell_events = {
    "application/x-ndjson", append_event, NULL,
    append_keep_alive,      append_end,   .stops_with_client = true};

/* The SDK keeps its timeout to itself, and leaves when that has passed. */
void e2b_run_code(struct request *request) {
    const json_t *given = request->body;
    const char *context = json_get_string(given, "context_id");
    e2b_replace_body(request,
                     json_pack("{s:s, s:s*, s:s*, s:O*, s:b, s:b, s:b}", "code",
                               json_get_string(given, "code") ?: "", "language", language_of(given),
                               "context", context, "env", json_object_get(given, "env_vars"),
                               "needs_context", context != NULL, "from_home",
                               e2b_starts_from_home(request->session), "describes", true));
    start_exec_with(request, 0, OUTPUT_BYTES_MAX);
}

static json_t *describe_context(const json_t *told) {
    return json_pack("{s:s, s:s, s:s}", "id", json_get_string(told, "name") ?: "", "language",
                     json_get_string(told, "language") ?: "", "cwd",
                     json_get_string(told, "cwd") ?: "");
}

static void on_opened(void *request, json_t *reply, const struct failure *failure) {
    if (failure)
        reply_problem(request, problem_from_guest(request, failure));
    else
        reply_json(request, 200, describe_context(reply));
}

void e2b_open_context(struct request *request) {
    char id[CONTEXT_ID_CAPACITY];
    random_id(id, sizeof id);
    agent_ask(request->session->sandbox,
              json_pack("{s:s, s:s, s:s*, s:O*, s:b}", "op", "open_context", "context", id,
                        "language", language_of(request->body), "cwd",
                        json_object_get(request->body, "cwd"), "from_home",
                        e2b_starts_from_home(request->session)),
              0, on_opened, request);
}

static void on_listed(void *request, json_t *reply, const struct failure *failure) {
    const json_t *told = json_object_get(reply, "items");
    AUTO_JSON json_t *items = json_array();
    for (size_t i = 0; i < MIN(json_array_size(told), AGENT_CONTEXTS_MAX); i++)
        json_array_append_new(items, describe_context(json_array_get(told, i)));
    if (failure)
        reply_problem(request, problem_from_guest(request, failure));
    else
        reply_json(request, 200, json_incref(items));
}

void e2b_list_contexts(struct request *request) {
    agent_ask(request->session->sandbox,
              json_pack("{s:s, s:b, s:b}", "op", "contexts", "from_home",
                        e2b_starts_from_home(request->session), "with_default", true),
              0, on_listed, request);
}
