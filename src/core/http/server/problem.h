/* Errors, as RFC 9457 has them. */
#pragma once

#include "core/http/server/request.h"
#include "lib/wait.h"

enum problem {
    INVALID_REQUEST,
    IMAGE_NOT_APPROVED,
    UNAUTHORIZED,
    FORBIDDEN,
    EGRESS_NOT_ALLOWED,
    NOT_FOUND,
    METHOD_NOT_ALLOWED,
    IDEMPOTENCY_CONFLICT,
    INVALID_STATE,
    SESSION_ENDED,
    TOO_LARGE,
    RANGE_NOT_SATISFIABLE,
    TOO_MANY_SESSIONS,
    RATE_LIMITED,
    INTERNAL,
    START_FAILED,
    NOT_SUPPORTED,
    CAPACITY_UNAVAILABLE,
    GUEST_UNRESPONSIVE,
    DISK_FULL,
    SNAPSHOT_DAMAGED,
    SNAPSHOT_INCOMPATIBLE,
    STORE_UNAVAILABLE,
    FLEET_UNAVAILABLE,
    HOST_UNRESPONSIVE,
    INTERRUPTED,
    BUDGET_EXCEEDED,
    VAULT_UNAVAILABLE,
    SIGN_IN_UNAVAILABLE,
};

/* Whether a request that was interrupted had reached the guest. */
enum progress {
    NOT_BEGUN,
    BEGUN,
    PERHAPS_BEGUN,
};

/* `detail` says what to change. */
json_t *problem_new(enum problem problem, const char *detail, ...) PRINTF_LIKE(2, 3)
    __attribute__((returns_nonnull));
/* For a failure on the host, or of a call to the request's session. */
json_t *problem_from_host(const struct failure *failure);
json_t *problem_from_guest(const struct request *request, const struct failure *failure);
/* The same, from a caller that knows more. `advice` says how to go on, unless it has not begun. */
json_t *problem_from_call(const struct request *request, const struct failure *failure,
                          enum progress progress, const char *advice);
json_t *problem_from_store(const struct failure *failure);
/* For a failure of a pause, a resume, a snapshot or a fork. That may be NULL if the session has
 * ended. */
json_t *problem_from_operation(const struct request *request, const struct failure *failure);
json_t *problem_from_sign_in(const struct failure *failure);
json_t *problem_session_ended(const struct session *session);
json_t *problem_ended_for(const char *reason, const char *cause);
bool problem_is(const json_t *problem, enum problem kind);

/* Counts it, for the metrics and the audit. `tenant`, which may be NULL, can read the record. */
void note_denial(const struct request *request, const char *reason, const char *tenant);

/* As AWAIT. Returns whether it has succeeded, and if not refuses the request. */
#define AWAIT_OR_REFUSE(request, ret_rows, ...)                   \
    ({                                                            \
        struct failure cause;                                     \
        bool is_done = AWAIT(ret_rows, &cause, __VA_ARGS__) == 0; \
        if (!is_done)                                             \
            reply_problem(request, problem_from_host(&cause));    \
        is_done;                                                  \
    })

/* For a commit whose userdata is a request: 204, or the problem. */
query_callback reply_done;
/* The same, for a question to its session's agent. */
void reply_guest_done(void *request, json_t *reply, const struct failure *failure);

/* Takes the reference. A refusal by a token, a policy or admission is noted as a denial. */
void reply_problem(struct request *request, json_t *problem);
#define refuse(request, ...) reply_problem(request, problem_new(__VA_ARGS__))
