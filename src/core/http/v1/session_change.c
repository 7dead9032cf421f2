/* PATCH. */
#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/v1/network_plan.h"
#include "core/http/v1/policy.h"
#include "core/http/v1/sessions.h"
#include "core/session/change.h"
#include "core/session/description.h"
#include "core/session/network/network.h"
#include "core/session/network/vault_secrets.h"

const struct field change_fields[] = {
    {"timeout_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"idle_timeout_s", FIELD_SECONDS, 0, SECONDS_MAX},
    {"paused_ttl_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"labels", FIELD_MAP, 0, LABELS_BYTES_MAX},
    {"network", FIELD_OBJECT, .members = network_fields},
    {"secrets", FIELD_OBJECT},
    {0},
};

/* Returns a problem, or NULL. */
static json_t *plan_change(const struct request *request, uint64_t age, json_t *settings,
                           json_t **secrets) {
    const struct session *session = request->session;
    const struct tenant *tenant = session->tenant;
    json_t *body = request->body, *problem = NULL;
    json_object_set(settings, "labels", json_object_get(body, "labels"));
    if (json_object_get(body, "timeout_s"))
        problem = policy_apply_timeout(tenant, age, body, settings);
    if (!problem && json_object_get(body, "idle_timeout_s"))
        problem = policy_apply_idle_timeout(tenant, body, settings);
    if (!problem && json_object_get(body, "paused_ttl_s"))
        problem = policy_apply_paused_ttl(tenant, body, settings);
    if (!problem && json_object_get(body, "network"))
        problem = plan_network(tenant, json_get_string(session->settings, "isolation"),
                               json_object_get(body, "network"), settings);
    if (problem || !json_object_get(body, "secrets"))
        return problem;

    json_t *shown = json_copy(json_object_get(session->settings, "secrets")) ?: json_object();
    json_object_set_new(settings, "secrets", shown);
    *secrets = *secrets ?: json_object();
    return plan_secrets(tenant, json_object_get(body, "secrets"),
                        json_object_get(session->settings, "env"), shown, *secrets);
}

WAITS static json_t *change(struct request *request) {
    struct session *session = request->session;
    AUTO_OPERATION struct operation operation;
    struct failure failure;
    if (operation_begin(&operation, session, OPERATION_CHANGE, &failure) < 0)
        return problem_session_ended(session);
    uint64_t now = MAX(wall_now(), session->created);
    AUTO_JSON json_t *settings = json_object(), *secrets = json_copy(session->network.secrets);
    json_t *problem = plan_change(request, now - session->created, settings, &secrets);
    if (problem)
        return problem;
    if (vault_secrets_fetch(session->tenant, settings, true, &failure) < 0)
        return problem_from_operation(request, &failure);
    int result = session_change(session, settings, secrets, request->token->id, &failure);
    if (result < 0)
        return task_is_cancelled() ? problem_session_ended(session) : problem_from_host(&failure);
    return result > 0 && network_apply(session, &failure) < 0
               ? problem_from_guest(request, &failure)
               : NULL;
}

void change_session(struct request *request) {
    if (!spend_audit(request))
        return;
    json_t *problem = change(request);
    if (problem)
        reply_problem(request, problem);
    else
        reply_json(request, 200, session_describe(request->session));
}
