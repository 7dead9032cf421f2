#include "core/http/v1/helper_session.h"

#include <math.h>

#include "core/http/v1/billing.h"
#include "core/http/v1/session_plan.h"
#include "core/http/v1/sessions.h"
#include "core/session/settings.h"
#include "lib/text.h"

#define TIMEOUT_S 7200

json_t *helper_session_start(struct session_plan plan, json_t *body, struct session **ret_session) {
    const struct tenant *tenant = plan.tenant;
    double timeout_s = fmin(fmin(TIMEOUT_S, (double)session_settings()->max_timeout_s),
                            fmin(json_get_number(tenant->policy, "max_timeout_s", INFINITY),
                                 json_get_number(tenant->policy, "max_lifetime_s", INFINITY)));
    json_object_update_missing_new(body, json_pack("{s:f, s:i, s:s, s:{}, s:[], s:[], s:s}",
                                                   "timeout_s", floor(timeout_s), "idle_timeout_s",
                                                   0, "on_timeout", "terminate", "network",
                                                   "volumes", "broker_scopes", "cwd", "/"));
    AUTO_CREATION struct creation creation = {plan};
    /* A tenant past its budget can still fetch its files. */
    json_t *problem = equal(plan.purpose, "build") ? require_budget(plan.tenant) : NULL;
    problem = problem ?: session_plan_from(body, &creation.plan);
    if (problem)
        return problem;
    session_create(&creation);
    if (creation.outcome != CREATED)
        return problem_from_creation(&creation);
    *ret_session = session_ref(creation.session);
    return NULL;
}
