#include "core/http/server/auth.h"
#include "core/http/server/idempotency.h"
#include "core/http/server/problem.h"
#include "core/http/v1/attachments.h"
#include "core/http/v1/billing.h"
#include "core/http/v1/inheritance.h"
#include "core/http/v1/session_plan.h"
#include "core/http/v1/sessions.h"
#include "core/image/replication.h"
#include "core/session/description.h"
#include "core/snapshot/index.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

static void reply_created(struct request *request, json_t *description) {
    AUTO_FREE char *location = format_string("/v1/sessions/%s", json_get_string(description, "id"));
    reply_json(request, 201, description);
    reply_header(request, "Location", location);
}

json_t *problem_from_creation(const struct creation *result) {
    const char *text = result->failure.text;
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
    case CREATE_REFUSED:
        return problem_from_store(&result->failure);
    default:
        return problem_from_host(&result->failure);
    }
}

/* By its id or by its name. */
WAITS static int open_snapshot(const struct tenant *tenant, const char *given,
                               struct stored **ret_source, struct failure *failure) {
    AUTO_FREE char *folded = lower_case(copy_string(given));
    AUTO_JSON json_t *rows = NULL;
    const char *id = folded;
    if (!snapshot_is_id(id)) {
        if (AWAIT(&rows, failure, index_find_named, tenant->name, given) < 0)
            return failure->error;
        id = json_get_string(json_array_get(rows, 0), "id");
    }
    return id ? stored_open(tenant->name, SNAPSHOTS_FOLDER, id, ret_source, failure)
              : fail(failure, -ENOENT, "\"snapshot\": the tenant %s has no \"%.80s\"", tenant->name,
                     given);
}

json_t *session_plan_from(json_t *body, struct session_plan *plan) {
    struct failure failure;
    if (!json_object_get(body, "snapshot") && !plan->purpose)
        json_object_set(
            body, "snapshot",
            json_object_get(json_object_get(plan->tenant->policy, "defaults"), "snapshot"));
    const char *snapshot = json_get_string(body, "snapshot");
    int result = snapshot ? open_snapshot(plan->tenant, snapshot, &plan->source, &failure) : 0;
    const json_t *old =
        result == 0 && plan->source ? json_object_get(plan->source->header, "settings") : NULL;
    if (old && stored_is_full(plan->source))
        replication_await_volumes(old);
    await_volumes(plan->tenant, body);
    /* It may have been deleted while the request waited. */
    if (plan->tenant->is_leaving)
        return problem_new(NOT_FOUND, "the tenant has been deleted");
    if (result < 0)
        return problem_from_store(&failure);
    if (json_object_get(old, "purpose") && !plan->purpose)
        return problem_new(FORBIDDEN,
                           "\"snapshot\": that is a build's cache, which only builds open");
    return snapshot ? plan_from_snapshot(body, plan) : session_plan_make(body, plan);
}

WAITS static void create(struct request *request, struct key_claim *claim, json_t *first_result) {
    if (first_result) {
        reply_created(request, json_incref(first_result));
        return;
    }
    AUTO_CREATION struct creation creation = {
        {request->tenant, request->token->id, .claim = claim}};
    json_t *problem =
        require_budget(request->tenant) ?: session_plan_from(request->body, &creation.plan);
    if (!problem)
        session_create(&creation);
    idempotency_release(claim);
    if (problem || creation.outcome != CREATED) {
        reply_problem(request, problem ?: problem_from_creation(&creation));
        return;
    }
    request->session = creation.session;
    session_begin_request(creation.session);
    reply_created(request, session_describe(creation.session));
}

void create_session(struct request *request) {
    if (choose_tenant(request, json_get_string(request->body, "tenant")) && spend_audit(request))
        key_take(request, create);
}
