#include "core/http/v1/sessions.h"

#include <string.h>

#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/lifecycle.h"
#include "core/session/delete.h"
#include "core/session/description.h"
#include "core/session/pause.h"
#include "core/session/records.h"
#include "core/session/restart.h"
#include "core/session/resume.h"

void get_session(struct request *request) {
    reply_json(request, 200, session_describe(request->session));
}

void delete_session(struct request *request) {
    session_delete(request->session, request->token->id);
    reply_empty(request, 204);
}

const struct field pause_fields[] = {{"store", FIELD_BOOLEAN}, {0}};

bool require_capture(struct request *request, const char *what) {
    const struct sandbox *sandbox = request->session->sandbox;
    if (!sandbox || sandbox_can_capture(sandbox))
        return true;
    refuse(request, NOT_SUPPORTED,
           "%s needs a session that was started with this host's present isolation and runsc; a "
           "workspace snapshot keeps its files",
           what);
    return false;
}

static void reply_moved(struct request *request, int result, const struct failure *failure) {
    if (result < 0 || !session_is_live(request->session))
        reply_problem(request, problem_from_operation(request, failure));
    else
        get_session(request);
}

void pause_session(struct request *request) {
    const struct pause_order order = {PAUSED_BY_CALLER, request->token->id,
                                      .stores = json_get_bool(request->body, "store")};
    struct failure failure;
    if ((!order.stores || require_capture(request, "\"store\"")) && spend_audit(request))
        reply_moved(request, session_pause(request->session, &order, &failure), &failure);
}

void resume_session(struct request *request) {
    struct failure failure;
    if (spend_audit(request))
        reply_moved(request, session_resume(request->session, request->token->id, &failure),
                    &failure);
}

void restart_session(struct request *request) {
    struct failure failure;
    if (spend_audit(request))
        reply_moved(request, session_restart(request->session, request->token->id, &failure),
                    &failure);
}

void get_usage(struct request *request) {
    struct session *session = request->session;
    if (session_is_live(session) && session->sandbox) {
        const struct usage usage = sandbox_measure(session->sandbox);
        if (session_is_live(session) && session->sandbox)
            session_note_usage(session, &usage);
    }
    reply_json(request, 200, session_describe_usage(session));
}

static json_t *describe_reading(const struct usage_reading *reading) {
    return json_pack("{s:s, s:i, s:I, s:I}", "time", format_exact_time(reading->time).text,
                     "cpu_percent", (int)(100 * reading->cpus), "memory_bytes",
                     (json_int_t)reading->memory_bytes, "disk_bytes",
                     (json_int_t)reading->disk_bytes);
}

void get_readings(struct request *request) {
    const struct session *session = request->session;
    json_t *items = json_array();
    for (size_t i = 0; usage_history_at(&session->history, i); i++)
        json_array_append_new(items, describe_reading(usage_history_at(&session->history, i)));
    const struct usage_reading now = usage_history_read(&session->history, &session->usage);
    if (session->sandbox)
        json_array_append_new(items, describe_reading(&now));
    reply_json(request, 200, json_pack("{s:o}", "items", items));
}

static json_t *describe_row(const json_t *row) {
    struct session *session = record_to_session(row);
    json_t *description = session_describe(session);
    session_unref(session);
    return description;
}

/* As the monitor last measured it, so a list costs no sandbox anything. */
static json_t *describe_row_and_load(const json_t *row) {
    json_t *description = describe_row(row);
    const struct session *session = session_in_memory(json_get_string(description, "id"));
    if (!session || !session->sandbox)
        return description;
    struct usage_reading now = usage_history_read(&session->history, &session->usage);
    json_object_set_new(description, "load",
                        json_pack("{s:i, s:I, s:I, s:I}", "cpu_percent", (int)(100 * now.cpus),
                                  "memory_bytes", (json_int_t)now.memory_bytes, "disk_bytes",
                                  (json_int_t)now.disk_bytes, "execs",
                                  (json_int_t)session->open_execs.count));
    return description;
}

static bool read_state(struct request *request, struct record_filter *filter) {
    const char *state = query_string(request, "state");
    if (state && session_state_named(state) < SESSION_STATE_COUNT)
        filter->state = session_states[session_state_named(state)].name;
    if (state && !filter->state)
        refuse(request, INVALID_REQUEST,
               "\"state\" must be a session's state, such as assigned, running or terminated");
    return !state || filter->state;
}

static bool read_labels(struct request *request, json_t *pairs) {
    const json_t *values = json_object_get(request->query, "label");
    for (size_t i = 0; i < json_array_size(values); i++) {
        const char *label = json_string_value(json_array_get(values, i));
        const char *value = strchr(label, '=');
        if (!value) {
            refuse(request, INVALID_REQUEST, "\"label\" must be NAME=VALUE");
            return false;
        }
        json_array_append_new(pairs,
                              json_pack("[s%, s]", label, (size_t)(value - label), value + 1));
    }
    return true;
}

void list_sessions(struct request *request) {
    AUTO_JSON json_t *labels = json_array();
    struct record_filter filter = {.labels = labels};
    struct page page;
    if (!query_page(request, &page) || !read_state(request, &filter) ||
        !read_labels(request, labels))
        return;
    AUTO_JSON json_t *tenants = NULL, *rows = NULL;
    if (!choose_listed_tenants(request, &tenants))
        return;
    filter.tenants = tenants;
    filter.after = page.after;
    filter.limit = page.fetch;
    filter.is_newest_first = page.is_newest_first;
    bool wants_load = false;
    if (query_bool(request, "load", &wants_load) &&
        AWAIT_OR_REFUSE(request, &rows, records_list, &filter))
        reply_page(request, rows, wants_load ? describe_row_and_load : describe_row);
}

struct console_reading {
    const char *id;
    struct buffer *text;
};

static int read_console(void *userdata, struct failure *unused) {
    const struct console_reading *reading = userdata;
    return console_read(reading->id, reading->text);
}

void get_console(struct request *request) {
    const struct session *session = request->session;
    AUTO_BUFFER struct buffer text = {0};
    int result = task_offload(submit_short_job, read_console,
                              &(struct console_reading){session->id, &text}, IGNORED);
    if (!session_is_live(session) && session->reason != END_CRASHED)
        reply_problem(request, problem_session_ended(session));
    else if (result < 0)
        refuse(request, NOT_FOUND, "this session has no console: one is kept for a day");
    else
        reply_buffer(request, 200, "text/plain; charset=utf-8", &text);
}
