/* Errors, as RFC 9457 has them. */
#pragma once

#include "api/request.h"

enum problem {
    INVALID_REQUEST,
    IMAGE_NOT_APPROVED,
    UNAUTHORIZED,
    FORBIDDEN,
    NOT_FOUND,
    METHOD_NOT_ALLOWED,
    IDEMPOTENCY_CONFLICT,
    INVALID_STATE,
    SESSION_ENDED,
    TOO_LARGE,
    RANGE_NOT_SATISFIABLE,
    RATE_LIMITED,
    INTERNAL,
    START_FAILED,
    NOT_SUPPORTED,
    CAPACITY_UNAVAILABLE,
    GUEST_UNRESPONSIVE,
    DISK_FULL,
};

/* `detail` says what to change. */
json_t *problem_new(enum problem problem, const char *detail, ...) PRINTF_LIKE(2, 3)
    __attribute__((returns_nonnull));
/* For a failure on the host, or of a call to the request's session. */
json_t *problem_from_host(const struct failure *failure);
json_t *problem_from_guest(const struct request *request, const struct failure *failure);
json_t *problem_session_ended(const struct session *session);

/* Takes the reference. */
void reply_problem(struct request *request, json_t *problem);
#define refuse(request, ...) reply_problem(request, problem_new(__VA_ARGS__))
