#include "core/http/v1/sessions.h"

#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/sandbox/folder.h"
#include "core/session/pause.h"
#include "core/session/records.h"
#include "core/session/resume.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "lib/workers.h"

struct console_reading {
    struct job job;
    struct request *request;
    struct buffer text;
    int result;
};

void get_session(struct request *request) {
    reply_json(request, 200, session_describe(request->session));
}

static void on_ended(void *request) {
    reply_empty(request, 204);
}

void delete_session(struct request *request) {
    session_delete(request->session, request->token->id);
    session_await_end(request->session, on_ended, request);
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

static void on_moved(void *userdata, const struct failure *failure) {
    struct request *request = userdata;
    if (failure || !session_is_live(request->session))
        reply_problem(request, problem_from_errand(request, failure));
    else
        get_session(request);
}

void pause_session(struct request *request) {
    bool stores = json_get_bool(request->body, "store");
    if ((!stores || require_capture(request, "\"store\"")) && spend_audit(request))
        session_pause(request->session, request->token->id, stores, on_moved, request);
}

void resume_session(struct request *request) {
    if (spend_audit(request))
        session_resume(request->session, request->token->id, on_moved, request);
}

static void on_measured(void *userdata, const struct usage *usage) {
    struct request *request = userdata;
    if (usage && session_is_live(request->session) && request->session->sandbox)
        session_note_usage(request->session, usage);
    reply_json(request, 200, session_describe_usage(request->session));
}

void get_usage(struct request *request) {
    if (session_is_live(request->session) && request->session->sandbox)
        sandbox_measure(request->session->sandbox, on_measured, request);
    else
        on_measured(request, NULL);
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

static void on_listed(void *request, json_t *rows, const struct failure *failure) {
    bool wants_load = false;
    if (failure)
        reply_problem(request, problem_from_host(failure));
    else if (query_bool(request, "load", &wants_load))
        reply_page(request, rows, wants_load ? describe_row_and_load : describe_row);
}

static bool read_state(struct request *request, struct record_filter *filter) {
    const char *state = query_string(request, "state");
    for (size_t i = 0; state && i < SESSION_STATE_COUNT; i++)
        if (strcasecmp(state, session_state_names[i]) == 0)
            filter->state = session_state_names[i];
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
    AUTO_JSON json_t *tenants = NULL;
    if (!choose_listed_tenants(request, &tenants))
        return;
    filter.tenants = tenants;
    filter.after = page.after;
    filter.limit = page.fetch;
    records_list(&filter, on_listed, request);
}

static void read_console(struct job *job) {
    struct console_reading *reading = CONTAINER_OF(job, struct console_reading, job);
    reading->result = console_read(reading->request->session->id, &reading->text);
}

static void on_console_read(struct job *job) {
    AUTO_FREE struct console_reading *reading = CONTAINER_OF(job, struct console_reading, job);
    const struct session *session = reading->request->session;
    if (!session_is_live(session) && session->reason != END_CRASHED)
        reply_problem(reading->request, problem_session_ended(session));
    else if (reading->result < 0)
        refuse(reading->request, NOT_FOUND, "this session has no console: one is kept for a day");
    else
        reply_buffer(reading->request, 200, "text/plain; charset=utf-8", &reading->text);
    buffer_free(&reading->text);
}

void get_console(struct request *request) {
    struct console_reading *reading = NEW(struct console_reading);
    reading->request = request;
    submit_short_job(&reading->job, read_console, on_console_read);
}
