#include "core/session/resume.h"

#include "core/image/replication.h"
#include "core/sandbox/lifecycle.h"
#include "core/session/abuse.h"
#include "core/session/activation.h"
#include "core/session/admission.h"
#include "core/session/fleet_interface.h"
#include "core/session/network/network.h"
#include "core/session/operation.h"
#include "core/session/pool.h"
#include "core/session/quiesce.h"
#include "core/session/records.h"
#include "core/session/stored_copy.h"
#include "core/session/timers.h"
#include "core/session/writers.h"
#include "lib/text.h"
#include "lib/trace.h"

/* One that a drain has failed to move goes on here. */
WAITS static int admit(struct session *session, struct failure *failure) {
    trace_stage("admit");
    AUTO_RESERVATION struct reservation reservation = {0};
    struct resources more = session_needs(session);
    for (enum resource each = 0; each < RESOURCE_COUNT; each++)
        more.of[each] -= session->resources.of[each];
    if (admission_reserve(&reservation, session->tenant, &more, session->migration.is_leaving,
                          failure) < 0)
        return failure->error = failure->error == -EDQUOT ? -EUSERS : -EAGAIN;
    session_move(session, SESSION_RESUMING);
    reservation_release(&reservation);
    pools_make_room();
    return 0;
}

/* The new sandbox counts its CPU time from zero. Until the record, its death ends no session. */
WAITS static int start_from_store(struct session *session, struct stored_copy *copy,
                                  struct failure *failure) {
    AUTO_WORKING_COPIES struct working_copies copies = {0};
    if ((fleet && fleet->unpark(session, failure) < 0) ||
        writers_prepare(session->tenant, session->settings, session->id, &copies, &copy->shape,
                        failure) < 0 ||
        stored_copy_start(copy, session, true, failure) < 0 ||
        writers_begin(session, &copies, failure) < 0)
        return failure->error;
    session->cpu_before -= session->usage.cpu_time;
    session->usage.cpu_time = 0;
    session->sandbox = copy->sandbox;
    copy->sandbox = NULL;
    return 0;
}

/* The one moment at which it has happened. */
WAITS static int record(struct session *session, const char *actor, struct failure *failure) {
    trace_stage("record");
    uint64_t expires = session_is_evicted(session) && equal(actor, ACTOR_SYSTEM)
                           ? session->expires
                           : MIN(wall_now() + json_get_duration(session->settings, "timeout_s"),
                                 session_end_of_life(session));
    struct transaction *transaction =
        *session->stored_as ? transaction_new_durable() : transaction_new();
    record_usage(session, transaction);
    record_resume(session, session->sandbox->slot, expires, actor, transaction);
    if (transaction_commit_and_wait(transaction, NULL, failure) < 0)
        return failure->error;
    session->expires = expires;
    session->last_request = monotonic_now();
    session_move(session, SESSION_RUNNING);
    session_reside(session, RESIDES_IN_MEMORY);
    session_stop_timers(session);
    session_restart_timers(session);
    return 0;
}

/* Leaves it as paused as it was. A session that has ended destroys the sandbox that it has. */
WAITS static void undo(struct session *session, struct stored_copy *copy) {
    if (session->residence == RESIDES_IN_MEMORY && !task_is_cancelled()) {
        sandbox_pause(session->sandbox, IGNORED);
    } else if (session->sandbox && !task_is_cancelled()) {
        copy->sandbox = session->sandbox;
        session->sandbox = NULL;
        network_stop(session);
    }
    if (copy->sandbox)
        sandbox_destroy_and_wait(copy->sandbox, DESTROY_FULLY | DESTROY_KEEP_CONSOLE);
    copy->sandbox = NULL;
    if (session->residence != RESIDES_IN_MEMORY && !task_is_cancelled())
        writers_drop_copies(session);
    session_move(session, SESSION_PAUSED);
}

int session_resume_held(struct session *session, const char *actor, struct failure *failure) {
    if (!session_is_paused(session) ||
        (equal(actor, ACTOR_SYSTEM) && session->paused_by < PAUSED_BY_HOST))
        return 0;
    AUTO_STORED_COPY struct stored_copy copy = {0};
    bool is_stored = session->residence != RESIDES_IN_MEMORY;
    if (is_stored)
        replication_await_volumes(session->settings);
    if (task_check(failure) < 0 || (is_stored && stored_copy_check(&copy, session, failure) < 0) ||
        admit(session, failure) < 0)
        return failure->error;

    int result = is_stored ? start_from_store(session, &copy, failure)
                           : sandbox_resume(session->sandbox, NULL, failure);
    result = result ?: network_apply(session, failure) ?: record(session, actor, failure);
    if (result < 0) {
        undo(session, &copy);
        return result;
    }
    if (is_stored) {
        copy.stored->is_spent = true;
        *session->stored_as = '\0';
        abuse_note_adoption(session);
        session_attach(session, session->sandbox);
    }
    /* Only now may the user's processes run: had the daemon died before, none would run twice. */
    return session_thaw(session, failure);
}

int session_resume(struct session *session, const char *actor, struct failure *failure) {
    AUTO_OPERATION struct operation operation;
    return operation_begin(&operation, session, OPERATION_RESUME, failure)
               ?: session_resume_held(session, actor, failure);
}
