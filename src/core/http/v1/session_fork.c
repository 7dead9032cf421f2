#include "core/http/server/auth.h"
#include "core/http/server/idempotency.h"
#include "core/http/server/problem.h"
#include "core/http/v1/inheritance.h"
#include "core/http/v1/sessions.h"
#include "core/session/fork.h"
#include "core/session/operation.h"
#include "core/session/resume.h"
#include "lib/allocate.h"

const struct field fork_fields[] = {
    {"count", FIELD_INTEGER, 1, FORK_COUNT_MAX},
    {"timeout_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"labels", FIELD_MAP, 0, LABELS_BYTES_MAX},
    {0},
};

struct pending_fork {
    struct errand errand;
    struct request *request;
    struct key_claim *claim;
};

/* Takes the reference to either. */
static void finish(struct pending_fork *pending, json_t *children, json_t *problem) {
    idempotency_release(pending->claim);
    if (problem)
        reply_problem(pending->request, problem);
    else
        reply_json(pending->request, 201, children);
    errand_end(&pending->errand);
    free(pending);
}

static void on_forked(void *userdata, json_t *children, const struct creation_result *result) {
    struct pending_fork *pending = userdata;
    if (children)
        finish(pending, json_incref(children), NULL);
    else
        finish(pending, NULL,
               result->outcome == CREATE_REFUSED
                   ? problem_from_errand(pending->request, result->failure)
                   : problem_from_creation(result));
}

static void on_awake(void *userdata, const struct failure *failure) {
    struct pending_fork *pending = userdata;
    struct request *request = pending->request;
    struct session *parent = request->session;
    if (failure || !session_is_live(parent)) {
        finish(pending, NULL, problem_from_errand(request, failure));
        return;
    }
    size_t count = json_get_integer(request->body, "count") ?: 1;
    struct session_plan *plans = allocate(count * sizeof *plans);
    json_t *problem = NULL;
    for (size_t i = 0; i < count && !problem; i++) {
        plans[i] = (struct session_plan){request->tenant, request->token->id};
        problem = plan_from_parent(parent, request->body, &plans[i]);
    }
    if (!problem) {
        session_fork(parent, plans, count, pending->claim, on_forked, pending);
        return;
    }
    for (size_t i = 0; i < count; i++)
        session_plan_free(&plans[i]);
    free(plans);
    finish(pending, NULL, problem);
}

static void begin(struct errand *errand) {
    struct pending_fork *pending = CONTAINER_OF(errand, struct pending_fork, errand);
    session_wake(errand->session, pending->request->token->id, on_awake, pending);
}

static void on_key(struct request *request, struct key_claim *claim, json_t *first_result) {
    if (first_result) {
        reply_json(request, 201, json_incref(first_result));
        return;
    }
    struct pending_fork *pending = NEW(struct pending_fork);
    *pending = (struct pending_fork){{.wakes = true}, request, claim};
    errand_queue(&pending->errand, request->session, begin);
}

void fork_session(struct request *request) {
    if (require_capture(request, "a fork") && spend_audit(request))
        key_take(request, on_key);
}
