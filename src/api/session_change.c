#include "api/auth.h"
#include "api/policy.h"
#include "api/problem.h"
#include "api/sessions.h"
#include "base/allocate.h"
#include "base/cleanup.h"
#include "session/records.h"

const struct field change_fields[] = {
    {"timeout_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"idle_timeout_s", FIELD_SECONDS, 0, SECONDS_MAX},
    {"labels", FIELD_MAP, 0, LABELS_BYTES_MAX},
    {"network", FIELD_OBJECT, .is_unsupported = true},
    {"secrets", FIELD_OBJECT, .is_unsupported = true},
    {0},
};

struct change {
    struct request *request;
    json_t *settings;
    uint64_t expires; /* zero: as it was */
};

static void on_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    AUTO_FREE struct change *change = userdata;
    AUTO_JSON json_t *settings = change->settings;
    struct session *session = change->request->session;
    if (failure || !session_is_live(session)) {
        reply_problem(change->request,
                      failure ? problem_from_host(failure) : problem_session_ended(session));
        return;
    }
    json_object_update(session->settings, settings);
    session->expires = change->expires ?: session->expires;
    session_restart_timers(session);
    reply_json(change->request, 200, session_describe(session));
}

static json_t *check_changes(const struct request *request, uint64_t now, json_t *settings) {
    const json_t *body = request->body;
    uint64_t age = MAX(now, request->session->created) - request->session->created;
    json_t *problem = NULL;
    if (json_object_get(body, "timeout_s"))
        problem = policy_apply_timeout(request->tenant, age, body, settings);
    if (!problem && json_object_get(body, "idle_timeout_s"))
        problem = policy_apply_idle_timeout(request->tenant, body, settings);
    json_object_set(settings, "labels", json_object_get(body, "labels"));
    return problem;
}

void change_session(struct request *request) {
    AUTO_JSON json_t *settings = json_object();
    uint64_t now = wall_now();
    json_t *problem = check_changes(request, now, settings);
    if (problem)
        reply_problem(request, problem);
    if (problem || !spend_audit(request))
        return;
    uint64_t timeout = json_get_duration(settings, "timeout_s");
    struct change *change = NEW(struct change);
    *change = (struct change){request, json_incref(settings), timeout ? now + timeout : 0};
    struct transaction *transaction = transaction_new();
    record_change(request->session, settings, change->expires, request->token->id, transaction);
    transaction_commit(transaction, on_recorded, change);
}
