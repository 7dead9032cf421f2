#include "core/http/server/awake.h"

#include "core/http/server/problem.h"
#include "core/session/resume.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

json_t *require_awake_unless_gone(struct request *const *request) {
    AUTO_SESSION struct session *session = session_ref((*request)->session);
    AUTO_FREE char *actor = copy_string((*request)->token->id);
    struct failure failure;
    int result = session_is_paused(session) ? session_resume(session, actor, &failure) : 0;
    return *request && (result < 0 || !session_is_live(session))
               ? problem_from_operation(*request, &failure)
               : NULL;
}

json_t *require_awake(struct request *request) {
    return require_awake_unless_gone(&request);
}
