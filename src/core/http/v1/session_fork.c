#include "core/http/server/auth.h"
#include "core/http/server/fields.h"
#include "core/http/server/idempotency.h"
#include "core/http/server/problem.h"
#include "core/http/v1/billing.h"
#include "core/http/v1/inheritance.h"
#include "core/http/v1/sessions.h"
#include "core/session/fork.h"
#include "core/session/resume.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

const struct field fork_fields[] = {
    {"count", FIELD_INTEGER, 1, FORK_COUNT_MAX},
    {"timeout_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"labels", FIELD_MAP, 0, LABELS_BYTES_MAX},
    {0},
};

/* Returns a problem, or NULL. */
WAITS static json_t *fork_children(struct request *request, struct creation *children, size_t count,
                                   struct key_claim *claim, json_t **ret_descriptions) {
    struct session *parent = request->session;
    AUTO_OPERATION struct operation operation;
    struct failure failure;
    if (operation_begin(&operation, parent, OPERATION_FORK, &failure) < 0 ||
        session_resume_held(parent, request->token->id, &failure) < 0)
        return problem_from_operation(request, &failure);
    for (size_t i = 0; i < count; i++) {
        children[i].plan = (struct session_plan){request->tenant, request->token->id};
        json_t *problem = plan_from_parent(parent, request->body, &children[i].plan);
        if (problem)
            return problem;
    }
    const struct creation *failed =
        session_fork(&operation, children, count, claim, ret_descriptions);
    if (!failed)
        return NULL;
    return failed->outcome == CREATE_REFUSED ? problem_from_operation(request, &failed->failure)
                                             : problem_from_creation(failed);
}

WAITS static void fork_once(struct request *request, struct key_claim *claim,
                            json_t *first_result) {
    size_t count = json_get_integer(request->body, "count") ?: 1;
    AUTO_FREE struct creation *children = allocate(count * sizeof *children);
    json_t *descriptions = json_incref(first_result);
    json_t *problem =
        first_result ? NULL : require_budget(request->tenant) ?: fork_children(request, children, count, claim, &descriptions);
    idempotency_release(claim);
    for (size_t i = 0; i < count; i++)
        creation_release(&children[i]);
    if (problem)
        reply_problem(request, problem);
    else
        reply_json(request, 201, descriptions);
}

void fork_session(struct request *request) {
    if (require_capture(request, "a fork") && spend_audit(request))
        key_take(request, fork_once);
}
