#include "core/session/delete.h"

#include <stdio.h>

#include "core/db/audit_coalescing.h"
#include "core/sandbox/lifecycle.h"
#include "core/session/fleet_interface.h"
#include "core/session/metering.h"
#include "core/session/network/accounting.h"
#include "core/session/network/network.h"
#include "core/session/open_execs.h"
#include "core/session/quiesce.h"
#include "core/session/records.h"
#include "core/session/timers.h"
#include "core/session/writers.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/trace.h"

#define RECORD_RETRY_PERIOD (5 * SECOND)

struct ending {
    struct session *session;
    bool is_on_record;
};

static void announce(const struct session *session) {
    const char *reason = end_reason_names[session->reason];
    if (fleet)
        fleet->note_end(session->id, reason);
    log_info("session %s ended: %s", session->id, reason);
    metric_add(METRIC_SESSIONS_ENDED, 1, "reason=\"%s\"", reason);
}

WAITS static int write_end(struct session *session, struct failure *failure) {
    struct transaction *transaction = transaction_new();
    audit_flush_coalesced(session->id);
    if (session->residence == RESIDES_ELSEWHERE) {
        record_departure(session, transaction);
    } else {
        open_execs_record_ends(session, transaction);
        traffic_add_records(session, transaction);
        metering_add(session, transaction);
        record_end(session, transaction);
    }
    return transaction_commit_and_wait(transaction, NULL, failure);
}

static void kill_sandbox(struct session *session, struct future *killed) {
    struct sandbox *sandbox = session->sandbox;
    enum destroy_flags flags = (session->reason == END_CRASHED ? DESTROY_KEEP_CONSOLE : 0) |
                               (written_volume_bytes(session->settings) ? DESTROY_FULLY : 0);
    session->sandbox = NULL;
    if (sandbox)
        sandbox_destroy(sandbox, flags, killed);
    else
        future_set(killed, NULL);
}

static void measure(struct session *session) {
    if (!session->sandbox)
        return;
    const struct usage usage = sandbox_measure(session->sandbox);
    session_note_usage(session, &usage);
}

/* A paused one has done so already. */
WAITS static void write_volumes_out(struct session *session) {
    struct failure failure;
    const struct sandbox *sandbox = session->sandbox;
    if (!written_volume_bytes(session->settings) || !sandbox || sandbox->is_dead ||
        sandbox->paused_since)
        return;
    /* Its tenant can be deleted during the wait, and nothing can be billed to it after that. */
    struct transaction *transaction = transaction_new();
    measure(session);
    metering_add(session, transaction);
    transaction_commit(transaction, NULL, NULL);
    if (session_freeze(session, &failure) < 0)
        log_warning("the volumes of %s have only what it had synced: %s", session->id,
                    failure.text);
}

/* The record comes before the kill, or the next daemon could take a dead sandbox for a crash. One
 * that is doing harm does not wait for it. If the record fails, the sandbox dies all the same, and
 * memory answers for the session until the record has succeeded. */
WAITS static void tear_down(void *userdata) {
    const struct ending ending = *(struct ending *)userdata;
    struct session *session = ending.session;
    bool is_here = session->residence != RESIDES_ELSEWHERE;
    bool does_harm = session->reason == END_QUOTA || session->reason == END_ABUSE;
    struct future killed = {0};
    struct failure failure;

    session->metered_until = monotonic_now();
    if (is_here)
        announce(session);
    session_stop_timers(session);
    open_execs_stop(&session->open_execs);
    if (ending.is_on_record && !does_harm)
        write_volumes_out(session);
    if (session->sandbox)
        sandbox_abandon(session->sandbox, "the sandbox was destroyed");
    network_stop(session);
    measure(session);
    if (*session->stored_as && is_here)
        storage_discard(session_tenant_name(session), PAUSED_FOLDER, session->stored_as);

    if (does_harm)
        kill_sandbox(session, &killed);
    int result = ending.is_on_record ? write_end(session, &failure) : 0;
    if (!does_harm)
        kill_sandbox(session, &killed);
    future_await(&killed, NULL, IGNORED);
    if (is_here)
        writers_finish(session);
    session_move(session, SESSION_TERMINATED);
    wait_queue_wake_all(&session->end_waiters);

    if (result < 0)
        log_error("cannot record the end of %s: %s", session->id, failure.text);
    while (result < 0)
        result = task_sleep(RECORD_RETRY_PERIOD, &failure) ?: write_end(session, &failure);
    open_execs_free(&session->open_execs);
    session_forget(session);
}

void session_tear_down(struct session *session, bool is_on_record) {
    task_start(tear_down, &(struct ending){session, is_on_record});
}

void session_await_end(struct session *session) {
    trace_stage("destroy");
    if (session->state != SESSION_TERMINATED)
        wait_queue_wait(&session->end_waiters);
}

void session_delete(struct session *session, const char *actor) {
    if (session_is_live(session))
        snprintf(session->ended_by, sizeof session->ended_by, "%s", actor);
    session_end(session, END_DELETED, NULL);
    session_await_end(session);
}

void session_let_go(struct session *session, const char *host) {
    if (!session_is_live(session))
        return;
    log_info("session %s has moved to %s", session->id, host);
    metric_add(METRIC_SESSIONS_MOVED, 1, "direction=\"%s\"", "out");
    session_reside(session, RESIDES_ELSEWHERE);
    session_end(session, END_HOST_LOST, json_pack("{s:s}", "to", host));
}
