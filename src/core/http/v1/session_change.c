/* PATCH. */
#include "core/fleet/parking.h"
#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/v1/network_plan.h"
#include "core/http/v1/policy.h"
#include "core/http/v1/sessions.h"
#include "core/session/operation.h"
#include "core/session/records.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

const struct field change_fields[] = {
    {"timeout_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"idle_timeout_s", FIELD_SECONDS, 0, SECONDS_MAX},
    {"labels", FIELD_MAP, 0, LABELS_BYTES_MAX},
    {"network", FIELD_OBJECT, .members = network_fields},
    {"secrets", FIELD_OBJECT},
    {0},
};

struct change {
    struct errand errand;
    struct request *request;
    json_t *settings, *secrets;
    uint64_t expires;
};

/* Without a problem, the reply is the session. */
static void finish(struct change *change, json_t *problem) {
    struct session *session = change->request->session;
    if (problem)
        reply_problem(change->request, problem);
    else
        reply_json(change->request, 200, session_describe(session));
    errand_end(&change->errand);
    json_decref(change->settings);
    json_decref(change->secrets);
    free(change);
}

static void on_applied(void *userdata, const struct failure *failure) {
    struct change *change = userdata;
    finish(change, failure ? problem_from_guest(change->request, failure) : NULL);
}

static void on_parked(void *change, const struct failure *unused) {
    finish(change, NULL);
}

static void on_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct change *change = userdata;
    struct session *session = change->request->session;
    if (failure || !session_is_live(session)) {
        finish(change, failure ? problem_from_host(failure) : problem_session_ended(session));
        return;
    }
    json_object_update(session->settings, change->settings);
    json_decref(session->network.secrets);
    session->network.secrets = json_incref(change->secrets);
    session->expires = change->expires;
    session_restart_timers(session);
    bool is_for_network = json_object_get(change->settings, "network") ||
                          json_object_get(change->settings, "secrets");
    if (is_for_network && session->state != SESSION_PAUSED) {
        network_apply(session, on_applied, change);
        return;
    }
    /* The guest is told when it resumes. */
    if (is_for_network)
        networks_review(session->tenant);
    session->travel.is_parked = false;
    session_park(session, on_parked, change);
}

static json_t *plan_change(struct change *change, uint64_t age) {
    const struct session *session = change->request->session;
    const struct tenant *tenant = session->tenant;
    json_t *body = change->request->body, *settings = change->settings, *problem = NULL;
    json_object_set(settings, "labels", json_object_get(body, "labels"));
    if (json_object_get(body, "timeout_s"))
        problem = policy_apply_timeout(tenant, age, body, settings);
    if (!problem && json_object_get(body, "idle_timeout_s"))
        problem = policy_apply_idle_timeout(tenant, body, settings);
    if (!problem && json_object_get(body, "network"))
        problem = plan_network(tenant, json_get_string(session->settings, "isolation"),
                               json_object_get(body, "network"), settings);
    if (problem || !json_object_get(body, "secrets"))
        return problem;

    json_t *shown = json_copy(json_object_get(session->settings, "secrets")) ?: json_object();
    json_object_set_new(settings, "secrets", shown);
    change->secrets = change->secrets ?: json_object();
    return plan_secrets(tenant, json_object_get(body, "secrets"),
                        json_object_get(session->settings, "env"), shown, change->secrets);
}

static void begin(struct errand *errand) {
    struct change *change = CONTAINER_OF(errand, struct change, errand);
    struct session *session = change->request->session;
    uint64_t now = MAX(wall_now(), session->created);
    change->settings = json_object();
    change->secrets = json_copy(session->network.secrets);
    json_t *problem = session_is_live(session) ? plan_change(change, now - session->created)
                                               : problem_session_ended(session);
    if (problem) {
        finish(change, problem);
        return;
    }
    uint64_t timeout = json_get_duration(change->settings, "timeout_s");
    change->expires =
        timeout && session->state != SESSION_PAUSED ? now + timeout : session->expires;
    struct transaction *transaction = transaction_new();
    record_change(session, change->settings, change->secrets, change->expires,
                  change->request->token->id, transaction);
    transaction_commit(transaction, on_recorded, change);
}

void change_session(struct request *request) {
    if (!spend_audit(request))
        return;
    struct change *change = NEW(struct change);
    change->request = request;
    errand_queue(&change->errand, request->session, begin);
}
