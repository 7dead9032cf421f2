#include "core/http/server/problem.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdarg.h>

#include "core/db/audit_coalescing.h"
#include "core/http/server/dialect.h"
#include "core/http/server/route.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/text.h"

#define TYPE_PREFIX "urn:mayfly:problem/"
#define RETRY_AFTER_S "1"

static const struct {
    int status;
    const char *slug, *title;
    bool is_denial;
} problems[] = {
    [INVALID_REQUEST] = {400, "invalid-request", "Invalid request"},
    [IMAGE_NOT_APPROVED] = {400, "image-not-approved", "Image not approved", true},
    [UNAUTHORIZED] = {401, "unauthorized", "Unauthorized", true},
    [FORBIDDEN] = {403, "forbidden", "Forbidden", true},
    [EGRESS_NOT_ALLOWED] = {403, "egress-not-allowed", "Egress not allowed", true},
    [NOT_FOUND] = {404, "not-found", "Not found"},
    [METHOD_NOT_ALLOWED] = {405, "method-not-allowed", "Method not allowed"},
    [IDEMPOTENCY_CONFLICT] = {409, "idempotency-conflict", "Idempotency conflict"},
    [INVALID_STATE] = {409, "invalid-state", "Invalid state"},
    [SESSION_ENDED] = {410, "session-terminated", "Session terminated"},
    [TOO_LARGE] = {413, "too-large", "Too large"},
    [RANGE_NOT_SATISFIABLE] = {416, "range-not-satisfiable", "Range not satisfiable"},
    [TOO_MANY_SESSIONS] = {429, "tenant-concurrency-exceeded", "Tenant concurrency exceeded", true},
    [RATE_LIMITED] = {429, "rate-limited", "Rate limited", true},
    [INTERNAL] = {500, "internal", "Internal error"},
    [START_FAILED] = {500, "start-failed", "Start failed"},
    [NOT_SUPPORTED] = {501, "not-supported", "Not supported"},
    [CAPACITY_UNAVAILABLE] = {503, "capacity-unavailable", "Capacity unavailable", true},
    [GUEST_UNRESPONSIVE] = {504, "guest-unresponsive", "Guest unresponsive"},
    [DISK_FULL] = {507, "disk-full", "Disk full"},
    [SNAPSHOT_DAMAGED] = {422, "snapshot-damaged", "Snapshot damaged"},
    [SNAPSHOT_INCOMPATIBLE] = {409, "snapshot-incompatible", "Snapshot incompatible"},
    [STORE_UNAVAILABLE] = {503, "store-unavailable", "Store unavailable"},
    [FLEET_UNAVAILABLE] = {503, "fleet-unavailable", "Fleet unavailable"},
    [HOST_UNRESPONSIVE] = {502, "host-unresponsive", "Host unresponsive"},
    [INTERRUPTED] = {409, "interrupted", "Interrupted"},
    [BUDGET_EXCEEDED] = {402, "budget-exceeded", "Budget exceeded", true},
    [VAULT_UNAVAILABLE] = {503, "vault-unavailable", "Vault unavailable"},
    [SIGN_IN_UNAVAILABLE] = {503, "sign-in-unavailable", "Sign-in unavailable"},
};

json_t *problem_new(enum problem problem, const char *detail, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, detail);
    vsnprintf(text, sizeof text, detail, arguments);
    va_end(arguments);
    return json_pack("{s:s+, s:s, s:i, s:o}", "type", TYPE_PREFIX, problems[problem].slug, "title",
                     problems[problem].title, "status", problems[problem].status, "detail",
                     json_repaired_string(text));
}

json_t *problem_ended_for(const char *reason, const char *cause) {
    json_t *problem = problem_new(SESSION_ENDED, "the session has ended (%s%s%s); create another",
                                  reason, cause ? ": " : "", cause ?: "");
    json_object_set_new(problem, "cause", json_string(cause));
    json_object_set_new(problem, "reason", json_string(reason));
    return problem;
}

json_t *problem_session_ended(const struct session *session) {
    return session->residence == RESIDES_ELSEWHERE
               ? problem_new(FLEET_UNAVAILABLE,
                             "the session has just moved to another host; ask again")
               : problem_ended_for(end_reason_names[session->reason], session_end_cause(session));
}

static enum problem problem_for_shortage(int error) {
    return error == EMFILE || error == ENFILE ? CAPACITY_UNAVAILABLE : INTERNAL;
}

json_t *problem_from_host(const struct failure *failure) {
    if (failure->error == -EHOSTUNREACH)
        return problem_new(FLEET_UNAVAILABLE, "%s", failure->text);
    log_error("%s", failure->text);
    return problem_new(failure->error == -ENOSPC ? DISK_FULL
                                                 : problem_for_shortage(-failure->error),
                       "on the host: %s", failure->text);
}

static enum problem problem_for(int error) {
    switch (error) {
    case ENOENT:
        return NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
        return FORBIDDEN;
    case EINVAL:
    case EISDIR:
    case ENOTDIR:
    case EEXIST:
    case ELOOP:
    case ENAMETOOLONG:
    case ENXIO:
    case EXDEV:
        return INVALID_REQUEST;
    case EBUSY:
    case ENOTEMPTY:
    case ETXTBSY:
    case ENOMEM:
    case ESHUTDOWN:
    case ECANCELED:
        return INVALID_STATE;
    case EFBIG:
        return TOO_LARGE;
    case ENOSPC:
    case EDQUOT:
        return DISK_FULL;
    case EMLINK:
        return RATE_LIMITED;
    case ENOSYS:
        return NOT_SUPPORTED;
    case ETIMEDOUT:
    case EPROTO:
        return GUEST_UNRESPONSIVE;
    default:
        return problem_for_shortage(error);
    }
}

static json_t *problem_interrupted(const struct session *session, enum progress progress,
                                   const char *advice) {
    static const char *const moments[] = {
        [NOT_BEGUN] = "before the request took effect",
        [BEGUN] = "after the request had begun",
        [PERHAPS_BEGUN] = "before the guest had answered, so the request may have begun",
    };
    bool is_paused = session_is_paused(session);
    json_t *problem = problem_new(
        INTERRUPTED, "%s %s; %s", is_paused ? "the session was paused" : "the daemon stopped",
        moments[progress], progress == NOT_BEGUN ? "send it again" : advice);
    json_object_update_new(
        problem,
        json_pack("{s:o, s:s, s:b}", "began",
                  progress == PERHAPS_BEGUN ? json_null() : json_boolean(progress == BEGUN),
                  "cause", is_paused ? pauser_names[session->paused_by] : "restart", "stored",
                  is_paused && (session->pause_stores || !session->sandbox)));
    return problem;
}

/* Whether the session has ended or is paused is the host's knowledge, whatever the guest claims. */
json_t *problem_from_call(const struct request *request, const struct failure *failure,
                          enum progress progress, const char *advice) {
    const struct session *session = request->session;
    int error = failure->error;
    if (!session_is_live(session))
        return problem_session_ended(session);
    if ((!session->sandbox || session->sandbox->takes_no_calls) &&
        (error == -EINTR || error == -ECANCELED || error == -ESHUTDOWN))
        return problem_interrupted(session, error == -ECANCELED ? NOT_BEGUN : progress, advice);
    return problem_new(problem_for(-error), "%s", failure->text);
}

json_t *problem_from_guest(const struct request *request, const struct failure *failure) {
    bool only_reads = equal(request->method, "GET") || equal(request->method, "HEAD");
    return problem_from_call(request, failure, only_reads ? NOT_BEGUN : PERHAPS_BEGUN,
                             "look at its effect before you send it again");
}

json_t *problem_from_store(const struct failure *failure) {
    switch (-failure->error) {
    case EBADMSG:
        log_error("%s", failure->text);
        return problem_new(SNAPSHOT_DAMAGED, "%s", failure->text);
    case ENOEXEC:
        return problem_new(SNAPSHOT_INCOMPATIBLE, "this host cannot run it: %s", failure->text);
    case EHOSTUNREACH:
    case ENOKEY:
        log_error("%s", failure->text);
        return problem_new(STORE_UNAVAILABLE, "%s", failure->text);
    case ENOLINK:
        return problem_new(VAULT_UNAVAILABLE, "%s", failure->text);
    case EUSERS:
        return problem_new(TOO_MANY_SESSIONS, "%s", failure->text);
    case EAGAIN:
        return problem_new(CAPACITY_UNAVAILABLE, "%s", failure->text);
    default:
        return problem_for(-failure->error) == INTERNAL
                   ? problem_from_host(failure)
                   : problem_new(problem_for(-failure->error), "%s", failure->text);
    }
}

json_t *problem_from_operation(const struct request *request, const struct failure *failure) {
    return session_is_live(request->session) ? problem_from_store(failure)
                                             : problem_session_ended(request->session);
}

json_t *problem_from_sign_in(const struct failure *failure) {
    return problem_new(failure->error == -ENODATA ? UNAUTHORIZED : SIGN_IN_UNAVAILABLE, "%s",
                       failure->text);
}

void note_denial(const struct request *request, const char *reason, const char *tenant) {
    const struct route *route = request->route;
    metric_add(METRIC_DENIALS, 1, "reason=\"%s\"", reason);
    audit_coalesce((struct audit_entry){
        "denied", request->token ? request->token->id : "anonymous", tenant,
        request->session ? request->session->id : NULL,
        json_pack("{s:s, s:o*}", "reason", reason, "route",
                  route ? json_sprintf("%s %s", route->method, route->pattern) : NULL)});
}

bool problem_is(const json_t *problem, enum problem kind) {
    return equal(after_prefix(json_get_string(problem, "type"), TYPE_PREFIX), problems[kind].slug);
}

static void note_if_denial(const struct request *request, const json_t *problem) {
    if (request->route && request->route->access == ACCESS_PUBLIC)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(problems); i++)
        if (problems[i].is_denial && problem_is(problem, i))
            note_denial(request, problems[i].slug, request->tenant ? request->tenant->name : NULL);
}

void reply_problem(struct request *request, json_t *problem) {
    unsigned status = json_get_integer(problem, "status");
    note_if_denial(request, problem);
    request_divert(request, NULL);
    request->dialect->send_problem(request, problem);
    if (status == MHD_HTTP_UNAUTHORIZED)
        reply_header(request, "WWW-Authenticate", "Bearer");
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        reply_header(request, "Retry-After", RETRY_AFTER_S);
}

void reply_done(void *request, json_t *rows, const struct failure *failure) {
    if (failure)
        reply_problem(request, problem_from_host(failure));
    else
        reply_empty(request, MHD_HTTP_NO_CONTENT);
}

void reply_guest_done(void *request, json_t *reply, const struct failure *failure) {
    if (failure)
        reply_problem(request, problem_from_guest(request, failure));
    else
        reply_empty(request, MHD_HTTP_NO_CONTENT);
}
