#include "core/http/server/auth.h"
#include "core/http/server/idempotency.h"
#include "core/http/server/problem.h"
#include "core/http/v1/inheritance.h"
#include "core/http/v1/session_plan.h"
#include "core/http/v1/sessions.h"
#include "core/snapshot/index.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/storage/stored.h"

struct pending_create {
    struct request *request;
    struct key_claim *claim;
    struct stored *source;
};

static void reply_created(struct request *request, json_t *description) {
    AUTO_FREE char *location = format_string("/v1/sessions/%s", json_get_string(description, "id"));
    reply_json(request, 201, description);
    reply_header(request, "Location", location);
}

json_t *problem_from_creation(const struct creation_result *result) {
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
    case CREATE_REFUSED:
        return problem_from_store(result->failure);
    default:
        return problem_from_host(result->failure);
    }
}

static void release(struct pending_create *pending) {
    idempotency_release(pending->claim);
    stored_unref(pending->source);
    free(pending);
}

static void on_created(void *userdata, const struct creation_result *result) {
    struct request *request = ((struct pending_create *)userdata)->request;
    if (result->outcome == CREATED) {
        request->session = result->session;
        session_begin_request(result->session);
        reply_created(request, session_describe(result->session));
    } else {
        reply_problem(request, problem_from_creation(result));
    }
    release(userdata);
}

static void plan_and_create(void *userdata, const struct failure *failure) {
    struct pending_create *pending = userdata;
    struct request *request = pending->request;
    struct session_plan plan = {request->tenant, request->token->id, .claim = pending->claim,
                                .source = pending->source};
    /* It may have been deleted while the request waited. */
    json_t *problem = plan.tenant->is_leaving
                          ? problem_new(NOT_FOUND, "the tenant has been deleted")
                      : failure     ? problem_from_store(failure)
                      : plan.source ? plan_from_snapshot(request->body, &plan)
                                    : session_plan_make(request->body, &plan);
    if (problem) {
        reply_problem(request, problem);
        release(pending);
    } else {
        session_create(&plan, on_created, pending);
    }
}

static void open_snapshot(struct pending_create *pending, const char *id) {
    pending->source =
        stored_open(pending->request->tenant->name, SNAPSHOTS_FOLDER, id, plan_and_create, pending);
}

static void on_named(void *userdata, json_t *rows, const struct failure *failure) {
    struct pending_create *pending = userdata;
    const struct request *request = pending->request;
    const char *id = json_get_string(json_array_get(rows, 0), "id");
    struct failure unknown;
    fail(&unknown, -ENOENT, "\"snapshot\": the tenant %s has no \"%.80s\"", request->tenant->name,
         json_get_string(request->body, "snapshot"));
    if (id)
        open_snapshot(pending, id);
    else
        plan_and_create(pending, failure ?: &unknown);
}

static void create(struct request *request, struct key_claim *claim, json_t *first_result) {
    if (first_result) {
        reply_created(request, json_incref(first_result));
        return;
    }
    struct pending_create *pending = NEW(struct pending_create);
    *pending = (struct pending_create){request, claim};
    json_object_set(
        request->body, "snapshot",
        json_object_get(request->body, "snapshot")
            ?: json_object_get(json_object_get(request->tenant->policy, "defaults"), "snapshot"));
    const char *given = json_get_string(request->body, "snapshot");
    AUTO_FREE char *id = lower_case(copy_string(given ?: ""));
    if (!given)
        plan_and_create(pending, NULL);
    else if (snapshot_is_id(id))
        open_snapshot(pending, id);
    else
        index_find_named(request->tenant->name, given, on_named, pending);
}

void create_session(struct request *request) {
    if (choose_tenant(request, json_get_string(request->body, "tenant")) && spend_audit(request))
        key_take(request, create);
}
