#include "core/http/v1/own_dialect.h"

#include "core/http/server/auth.h"

static void send_problem(struct request *request, json_t *problem) {
    json_object_set_new(problem, "request_id", json_string(request->id));
    reply_json_as(request, json_get_integer(problem, "status"), "application/problem+json",
                  problem);
}

static void append_event(uint64_t sequence, const char *name, const json_t *data,
                         struct buffer *text) {
    buffer_printf(text, "id: %lu\nevent: %s\ndata: ", sequence, name);
    json_append(text, data);
    buffer_printf(text, "\n\n");
}

static void append_exec_event(struct request *request, const struct exec_event *event,
                              struct buffer *text) {
    exec_event_format(event, text);
}

static void append_change(struct request *request, uint64_t sequence, const json_t *change,
                          struct buffer *text) {
    AUTO_JSON json_t *data =
        change ? json_pack("{s:s, s:s, s:b}", "type", json_get_string(change, "type"), "path",
                           json_get_string(change, "path") ?: "", "is_directory",
                           json_get_bool(change, "is_folder"))
               : json_object();
    append_event(sequence, change ? "change" : "start", data, text);
}

static void append_keep_alive(struct request *request, struct buffer *text) {
    buffer_printf(text, ": keep-alive\n\n");
}

/* A command may still be running, so its stream ends without an exit, as if it had dropped. */
static bool append_end(struct request *request, uint64_t sequence, const json_t *problem,
                       struct buffer *text) {
    if (problem)
        append_event(sequence, "problem", problem, text);
    return true;
}

static void append_paused(struct request *request, uint64_t sequence, struct buffer *text) {
    AUTO_JSON json_t *data = json_pack("{s:s}", "cause", pauser_names[request->session->paused_by]);
    append_event(sequence, "paused", data, text);
}

static const struct event_format server_sent_events = {
    "text/event-stream", append_exec_event, append_change,
    append_keep_alive,   append_end,        .paused = append_paused};

const struct dialect own_dialect = {"mayfly", find_bearer_token, send_problem,
                                    .events = &server_sent_events};
