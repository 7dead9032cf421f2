#include "api/auth.h"
#include "api/keys.h"
#include "api/problem.h"
#include "api/session_plan.h"
#include "api/sessions.h"
#include "base/allocate.h"
#include "base/cleanup.h"

struct pending_create {
    struct request *request;
    struct key_claim *claim;
};

static void reply_created(struct request *request, json_t *description) {
    AUTO_FREE char *location = format_string("/v1/sessions/%s", json_get_string(description, "id"));
    reply_json(request, 201, description);
    reply_header(request, "Location", location);
}

static json_t *problem_of(const struct creation_result *result) {
    const char *text = result->failure->text;
    switch (result->outcome) {
    case CREATE_OVER_QUOTA:
        return problem_new(TOO_MANY_SESSIONS, "%s", text);
    case CREATE_NO_CAPACITY:
        return problem_new(CAPACITY_UNAVAILABLE, "%s", text);
    case CREATE_INVALID:
        return problem_new(INVALID_REQUEST, "%s", text);
    case CREATE_START_FAILED: {
        json_t *problem = problem_new(START_FAILED, "%s. The session's console may say more", text);
        json_object_set_new(problem, "session_id", json_string(result->session->id));
        json_object_set_new(problem, "stage", json_string(result->stage));
        return problem;
    }
    default:
        return problem_from_host(result->failure);
    }
}

static void on_created(void *userdata, const struct creation_result *result) {
    AUTO_FREE struct pending_create *pending = userdata;
    idempotency_release(pending->claim);
    if (result->outcome != CREATED) {
        reply_problem(pending->request, problem_of(result));
        return;
    }
    pending->request->session = result->session;
    session_begin_request(result->session);
    reply_created(pending->request, session_describe(result->session));
}

static void create(struct request *request, struct key_claim *claim, json_t *first_result) {
    if (first_result) {
        reply_created(request, json_incref(first_result));
        return;
    }
    struct session_plan plan = {request->tenant, request->token->id, .claim = claim};
    /* It may have been deleted while the request waited for its key. */
    json_t *problem = plan.tenant->is_leaving
                          ? problem_new(NOT_FOUND, "the tenant has been deleted")
                          : session_plan_make(request->body, &plan);
    if (problem) {
        idempotency_release(claim);
        reply_problem(request, problem);
        return;
    }
    struct pending_create *pending = NEW(struct pending_create);
    *pending = (struct pending_create){request, claim};
    session_create(&plan, on_created, pending);
}

void create_session(struct request *request) {
    if (choose_tenant(request, json_get_string(request->body, "tenant")) && spend_audit(request))
        key_take(request, create);
}
