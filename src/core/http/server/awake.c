#include "core/http/server/awake.h"

#include "core/http/server/problem.h"
#include "core/session/resume.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

bool request_may_resume(const struct request *request) {
    return !equal(request_header(request, "Mayfly-Resume"), "false");
}

json_t *require_awake_unless_gone(struct request *const *request) {
    AUTO_SESSION struct session *session = session_ref((*request)->session);
    AUTO_FREE char *actor = copy_string((*request)->token->id);
    struct failure failure;
    if (session_is_paused(session) && !request_may_resume(*request))
        return problem_new(INVALID_STATE, "the session is paused");
    int result = session_is_paused(session) ? session_resume(session, actor, &failure) : 0;
    return *request && (result < 0 || !session_is_live(session))
               ? problem_from_operation(*request, &failure)
               : NULL;
}

json_t *require_awake(struct request *request) {
    return require_awake_unless_gone(&request);
}
