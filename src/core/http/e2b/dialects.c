#include "core/http/e2b/dialects.h"

#include "core/http/e2b/access.h"
#include "core/http/e2b/code.h"
#include "core/http/e2b/files.h"
#include "core/http/e2b/processes.h"
#include "core/http/e2b/templates.h"
#include "core/http/e2b/volumes.h"
#include "core/http/server/connect_framing.h"
#include "core/http/server/problem.h"

#define NAME "e2b"
/* What the SDKs take to mean that the sandbox has gone. */
#define SANDBOX_GONE 502

static void send_numbered(struct request *request, json_t *problem, unsigned status) {
    reply_json_as(
        request, status, "application/json",
        json_pack("{s:i, s:O}", "code", status, "message", json_object_get(problem, "detail")));
    json_decref(problem);
}

/* To the SDKs, a 409 from a pause says that it was paused already. */
static void send_api_problem(struct request *request, json_t *problem) {
    unsigned status = json_get_integer(problem, "status");
    bool is_missing = problem_is(problem, SESSION_ENDED) || problem_is(problem, IMAGE_NOT_APPROVED);
    bool is_conflict = problem_is(problem, INVALID_STATE) && request->session &&
                       !json_get_bool(request->notes, "was_paused");
    /* By these words, Harbor knows to wait for its turn. */
    if (problem_is(problem, TOO_MANY_SESSIONS))
        json_object_set_new(problem, "detail",
                            json_sprintf("maximum number of concurrent sandboxes: %s",
                                         json_get_string(problem, "detail")));
    send_numbered(request, problem, is_missing ? 404 : is_conflict ? 422 : status);
}

/* A 404 is about a path, and the caller has no session that could end. */
static void send_volume_problem(struct request *request, json_t *problem) {
    send_numbered(request, problem,
                  problem_is(problem, SESSION_ENDED) ? 503 : json_get_integer(problem, "status"));
}

static bool is_gone(const struct request *request, const json_t *problem) {
    return problem_is(problem, SESSION_ENDED) ||
           (problem_is(problem, NOT_FOUND) && !request->session);
}

/* By these words, the SDKs tell it from one that they cannot reach. */
static json_t *detail_of_gone(const json_t *problem) {
    return json_sprintf("the sandbox was not found: %s", json_get_string(problem, "detail"));
}

static void send_plain_problem(struct request *request, json_t *problem) {
    bool is_asleep = json_get_bool(request->notes, "was_paused");
    if (is_gone(request, problem))
        json_object_set_new(problem, "detail", detail_of_gone(problem));
    send_numbered(request, problem,
                  is_gone(request, problem) || is_asleep ? SANDBOX_GONE
                                                         : json_get_integer(problem, "status"));
}

/* Each has the HTTP status that the Connect protocol gives it. */
static const struct code {
    unsigned ours, theirs;
    const char *name;
} codes[] = {
    {410, 503, "unavailable"},
    {400, 400, "invalid_argument"},
    {413, 400, "invalid_argument"},
    {401, 401, "unauthenticated"},
    {403, 403, "permission_denied"},
    {404, 404, "not_found"},
    {409, 400, "failed_precondition"},
    {429, 429, "resource_exhausted"},
    {503, 429, "resource_exhausted"},
    {501, 501, "unimplemented"},
    {502, 503, "unavailable"},
    {504, 504, "deadline_exceeded"},
    {0, 500, "internal"},
};

static const struct code *code_for(const struct request *request, const json_t *problem) {
    unsigned status = is_gone(request, problem) ? 410 : json_get_integer(problem, "status");
    const struct code *code = codes;
    while (code->ours && code->ours != status)
        code++;
    return code;
}

static json_t *connect_error(const struct request *request, const json_t *problem) {
    return json_pack("{s:s, s:o}", "code", code_for(request, problem)->name, "message",
                     is_gone(request, problem) ? detail_of_gone(problem)
                                               : json_incref(json_object_get(problem, "detail")));
}

static void send_unary_problem(struct request *request, json_t *problem) {
    reply_json_as(request, code_for(request, problem)->theirs, "application/json",
                  connect_error(request, problem));
    json_decref(problem);
}

/* An exit that is no result, such as a timeout's, has left its problem in the notes. */
static bool end_stream(struct request *request, uint64_t sequence, const json_t *problem,
                       struct buffer *text) {
    problem = problem ?: json_object_get(request->notes, "problem");
    connect_append_last(
        text, json_pack("{s:o*}", "error", problem ? connect_error(request, problem) : NULL));
    return true;
}

static void send_stream_problem(struct request *request, json_t *problem) {
    struct buffer text = {0};
    end_stream(request, 0, problem, &text);
    json_decref(problem);
    reply_buffer(request, 200, CONNECT_STREAM_TYPE, &text);
}

static void keep_stream_alive(struct request *request, struct buffer *text) {
    connect_append(text, json_get_bool(request->notes, "is_watch")
                             ? json_pack("{s:{}}", "keepalive")
                             : json_pack("{s:{s:{}}}", "event", "keepalive"));
}

/* The SDK would show nothing of a 400 but its number, so that goes as the cell's error. */
static void send_cell_problem(struct request *request, json_t *problem) {
    if (!problem_is(problem, INVALID_REQUEST)) {
        send_plain_problem(request, problem);
        return;
    }
    struct buffer text = {0};
    e2b_append_cell_error(&text, "InvalidRequest", json_get_string(problem, "detail"));
    json_decref(problem);
    reply_buffer(request, 200, e2b_cell_events.type, &text);
}

static const struct event_format stream_events = {CONNECT_STREAM_TYPE, e2b_append_process_event,
                                                  e2b_append_change,   keep_stream_alive,
                                                  end_stream,          e2b_append_process_opening};

const struct dialect e2b_api = {NAME, e2b_find_api_key, send_api_problem};
const struct dialect e2b_volume = {NAME, e2b_find_volume_token, send_volume_problem};
const struct dialect e2b_upload = {NAME, e2b_find_upload_token, send_api_problem};
const struct dialect e2b_plain = {NAME, e2b_find_access_token, send_plain_problem,
                                  E2B_SESSION_HEADER, .admit = e2b_admit_signed};
const struct dialect e2b_unary = {NAME, e2b_find_access_token, send_unary_problem,
                                  E2B_SESSION_HEADER};
const struct dialect e2b_stream = {
    NAME,           e2b_find_access_token, send_stream_problem, E2B_SESSION_HEADER,
    connect_unwrap, &stream_events};
const struct dialect e2b_cells = {NAME, e2b_find_access_token, send_cell_problem,
                                  E2B_SESSION_HEADER, .events = &e2b_cell_events};
