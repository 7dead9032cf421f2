#include "core/session/pause.h"

#include <stdio.h>
#include <string.h>

#include "core/image/artifacts.h"
#include "core/sandbox/agent_call.h"
#include "core/sandbox/lifecycle.h"
#include "core/session/description.h"
#include "core/session/fleet_interface.h"
#include "core/session/network/network.h"
#include "core/session/operation.h"
#include "core/session/quiesce.h"
#include "core/session/records.h"
#include "core/session/settings.h"
#include "core/session/timers.h"
#include "core/session/writers.h"
#include "lib/log.h"
#include "lib/trace.h"

#define STORING_RETRY_PERIOD MINUTE
/* How long a pause waits for the answers to requests that the guest has just been given. */
#define SETTLING_PATIENCE (2 * SECOND)
#define SETTLING_POLL (5 * MILLISECOND)

/* A store that has taken no session for this long does not hold up the daemon's stop. */
#define STORING_PATIENCE (5 * MINUTE)

static bool is_stopping;
static size_t storing_count;
static uint64_t storing_progress;

/* So that each request that the pause cuts is known to have begun, or not. */
WAITS static int settle_requests(const struct session *session, struct failure *failure) {
    uint64_t deadline = monotonic_now() + SETTLING_PATIENCE;
    int result = 0;
    while (result == 0 && !session->sandbox->starved_since &&
           agent_calls_are_due(session->sandbox) && monotonic_now() < deadline)
        result = task_sleep(SETTLING_POLL, failure);
    return result;
}

static void interrupt_requests(struct session *session, bool stores) {
    session->pause_stores = stores;
    if (session->sandbox)
        agent_calls_interrupt(session->sandbox, !stores);
}

/* The one moment at which it has happened. */
WAITS static int record(struct session *session, const struct pause_order *order,
                        struct failure *failure) {
    trace_stage("record");
    uint64_t expires = MIN(order->by == PAUSED_BY_HOST ? session->expires : UINT64_MAX,
                           session_end_of_pause(session));
    struct transaction *transaction = transaction_new();
    record_pause(session, order->by, expires, order->actor ?: ACTOR_SYSTEM, order->cause,
                 transaction);
    if (transaction_commit_and_wait(transaction, NULL, failure) < 0)
        return failure->error;
    if (session->state == SESSION_PAUSING)
        session_move(session, SESSION_PAUSED);
    if (session->residence == RESIDES_PARKED)
        session_reside(session, RESIDES_IN_STORE);
    session->expires = expires;
    session->paused_by = order->by;
    session_restart_timers(session);
    interrupt_requests(session, order->stores);
    return task_check(failure);
}

WAITS static int pause_running(struct session *session, const struct pause_order *order,
                               struct failure *failure) {
    const struct tenant *tenant = session->tenant;
    if (order->by < PAUSED_BY_HOST && tenant->paused >= tenant_max_paused(tenant))
        return fail(failure, -EUSERS,
                    "the tenant %s is at its limit of %lu paused sessions; delete one",
                    tenant->name, tenant_max_paused(tenant));
    enum session_state before = session->state;
    session->paused_at = wall_now();
    session->paused_by = order->by;
    session->pause_stores = order->stores;
    session_move(session, SESSION_PAUSING);
    session_stop_timers(session);

    if (settle_requests(session, failure) < 0)
        return failure->error;
    /* A guest that waits for its memory cannot answer yet, so its record comes first. */
    bool is_starved = session->sandbox->starved_since != 0;
    int result = is_starved ? 0 : session_quiesce(session, failure);
    if (result == 0 && (result = record(session, order, failure)) < 0)
        session_unquiesce(session, IGNORED);
    if (result == 0)
        return is_starved ? session_quiesce(session, failure) : 0;
    session_move(session, before);
    session_restart_timers(session);
    return result;
}

/* A caller's pause, or a timeout's, takes the place of the host's. */
WAITS static int pause_again(struct session *session, const struct pause_order *order,
                             struct failure *failure) {
    if (order->by < PAUSED_BY_HOST && session->paused_by >= PAUSED_BY_HOST)
        return record(session, order, failure);
    if (order->by < PAUSED_BY_HOST && order->stores)
        interrupt_requests(session, true);
    return task_check(failure);
}

static bool can_be_stored(const struct session *session) {
    return session_is_paused(session) && session->sandbox && sandbox_can_capture(session->sandbox);
}

/* One that is evicted may yet be paused for longer, and is not stored again for that. */
WAITS static int save(struct session *session, const char *name, json_t **ret_committed,
                      struct failure *failure) {
    AUTO_CAPTURE struct capture *capture = NULL;
    if (session_capture(session, true, ACTOR_SYSTEM, &capture, ret_committed, failure) < 0)
        return failure->error;
    AUTO_JSON json_t *header =
        session_header(session, *ret_committed, session_end_of_pause(session), NULL);
    const struct save_order order = {session_tenant_name(session), PAUSED_FOLDER, name,
                                     tenant_snapshot_bytes(session->tenant), header};
    trace_stage("save");
    return capture_save(capture, &order, failure);
}

WAITS static int record_stored(struct session *session, const char *name, json_t *committed,
                               struct failure *failure) {
    const struct usage usage = sandbox_measure(session->sandbox);
    if (task_check(failure) < 0)
        return failure->error;
    session_note_usage(session, &usage);
    struct transaction *transaction = transaction_new_durable();
    record_usage(session, transaction);
    record_storing(session, name, committed ?: session->settings, transaction);
    if (transaction_commit_and_wait(transaction, NULL, failure) < 0)
        return failure->error;
    if (committed) {
        artifacts_hold_for(committed);
        artifacts_release_for(session->settings);
        json_object_set(session->settings, "volumes", json_object_get(committed, "volumes"));
    }
    return 0;
}

/* Its folder goes too, so that a resume can have the same id. */
WAITS static void give_up_sandbox(struct session *session) {
    struct sandbox *sandbox = session->sandbox;
    session->sandbox = NULL;
    sandbox_abandon(sandbox, SANDBOX_STORED);
    sandbox_thaw_gateway(sandbox);
    network_stop(session);
    record_usage_alone(session);
    sandbox_destroy_and_wait(sandbox, DESTROY_FULLY);
    session_reside(session, RESIDES_IN_STORE);
    writers_drop_copies(session);
}

/* One that nobody has asked for gives way to a resume. */
WAITS static int store(struct session *session, bool is_asked_for, struct failure *failure) {
    if (!can_be_stored(session) || (!is_asked_for && operations_will_resume(session)))
        return 0;
    char name[STORED_NAME_CAPACITY];
    snprintf(name, sizeof name, "%s.%lu", session->id, wall_now());
    AUTO_COMMITTED json_t *committed = NULL;
    if (save(session, name, &committed, failure) < 0)
        return failure->error;
    bool gives_way = !is_asked_for && operations_will_resume(session);
    if (gives_way || record_stored(session, name, committed, failure) < 0) {
        storage_discard(session_tenant_name(session), PAUSED_FOLDER, name);
        return gives_way ? 0 : failure->error;
    }
    memcpy(session->stored_as, name, sizeof name);
    give_up_sandbox(session);
    return 0;
}

/* It is paused whether or not the fleet knows, which is told again later. */
WAITS static int conclude(struct session *session, int result) {
    if (result == 0 && fleet)
        fleet->publish(session, IGNORED);
    if (result < 0 || !timer_is_running(&session->storing_timer))
        session_plan_storing(
            session, result < 0 ? STORING_RETRY_PERIOD
                                : (uint64_t)(session_settings()->pause_in_memory_s * SECOND));
    return result;
}

WAITS static void store_unasked(void *userdata) {
    struct session *session = userdata;
    AUTO_OPERATION struct operation operation;
    struct failure failure;
    storing_count++;
    int result = operation_begin(&operation, session, OPERATION_STORE, &failure)
                     ?: store(session, false, &failure);
    storing_count--;
    storing_progress = result == 0 ? monotonic_now() : storing_progress;
    if (conclude(session, result) < 0 && !task_is_cancelled())
        log_warning("the paused session %s stays in memory: %s", session->id, failure.text);
}

int session_pause(struct session *session, const struct pause_order *order,
                  struct failure *failure) {
    AUTO_OPERATION struct operation operation;
    if (operation_begin(&operation, session, OPERATION_PAUSE, failure) < 0)
        return failure->error;
    int result =
        (session_is_paused(session) ? pause_again : pause_running)(session, order, failure);
    /* It is too late for sessions_store_paused. */
    if (result == 0 && is_stopping)
        task_start(store_unasked, session);
    if (result == 0 && order->stores)
        result = store(session, true, failure);
    return conclude(session, result);
}

int session_evict(struct session *session, const char *cause, struct failure *failure) {
    return session_pause(
        session, &(struct pause_order){PAUSED_BY_HOST, .cause = cause, .stores = true}, failure);
}

static void on_storing_due(struct timer *timer) {
    task_start(store_unasked, CONTAINER_OF(timer, struct session, storing_timer));
}

void session_plan_storing(struct session *session, uint64_t delay) {
    if (can_be_stored(session))
        timer_start(&session->storing_timer, delay, on_storing_due);
}

void sessions_store_paused(void) {
    is_stopping = true;
    storing_progress = monotonic_now();
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        if (can_be_stored(session))
            task_start(store_unasked, session);
}

bool sessions_are_being_stored(void) {
    return storing_count > 0 && monotonic_now() - storing_progress < STORING_PATIENCE;
}
