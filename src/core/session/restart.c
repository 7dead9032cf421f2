#include "core/session/restart.h"

#include "core/sandbox/warm_up.h"
#include "core/session/operation.h"
#include "core/session/resume.h"

int session_restart(struct session *session, const char *actor, struct failure *failure) {
    AUTO_OPERATION struct operation operation;
    if (operation_begin(&operation, session, OPERATION_RESTART, failure) < 0 ||
        session_resume_held(session, actor, failure) < 0)
        return failure->error;
    if (session_is_paused(session))
        return 0;
    struct transaction *transaction = transaction_new();
    audit_add(transaction, session_entry(session, "session.restarted", actor, NULL));
    return transaction_commit_and_wait(transaction, NULL, failure)
               ?: task_check(failure)
               ?: sandbox_restart_processes(session->sandbox, image_named(json_get_string(session->settings, "image")), failure);
}
