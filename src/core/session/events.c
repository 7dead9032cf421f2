#include "core/session/events.h"

#include "core/sandbox/agent_call.h"
#include "core/sandbox/lifecycle.h"
#include "core/session/delete.h"
#include "core/session/network/network.h"
#include "core/session/operation.h"
#include "core/session/pause.h"
#include "core/session/restart.h"
#include "core/session/resume.h"
#include "core/session/timers.h"
#include "lib/log.h"
#include "lib/text.h"

/* How long a session that has timed out may run on, while its pause waits for its turn. */
#define TURN_PATIENCE (5 * MINUTE)

void session_resume_unasked(struct session *session) {
    struct failure failure;
    if (session_resume(session, ACTOR_SYSTEM, &failure) < 0 && session_is_live(session))
        log_warning("session %s stays paused: %s", session->id, failure.text);
}

WAITS static void pause_for_timeout(void *userdata) {
    AUTO_SESSION struct session *session = session_ref(userdata);
    struct failure failure;
    /* If this fails, it keeps more than it was asked to. */
    if (json_is_false(json_object_get(session->settings, "pause_keeps_memory")))
        session_restart(session, ACTOR_SYSTEM, IGNORED);
    if (session_pause(session, &(struct pause_order){PAUSED_BY_TIMEOUT}, &failure) < 0)
        session_end(session, session->reason,
                    json_pack("{s:o}", "cause", json_repaired_string(failure.text)));
}

static void on_overdue(struct timer *timer) {
    struct session *session = CONTAINER_OF(timer, struct session, expiry_timer);
    session_end(session, session->reason, json_pack("{s:s}", "cause", "it was too busy to pause"));
}

static void on_timed_out(struct session *session, enum end_reason reason) {
    uint64_t now = wall_now();
    if ((session_is_paused(session) && !session_is_evicted(session)) ||
        now + SECOND >= session_end_of_life(session) ||
        !equal(json_get_string(session->settings, "on_timeout"), "pause")) {
        session_end(session, reason, NULL);
        return;
    }
    session->reason = reason;
    timer_start(&session->expiry_timer, MIN(TURN_PATIENCE, session_end_of_life(session) - now),
                on_overdue);
    timer_stop(&session->idle_timer);
    task_start(pause_for_timeout, session);
}

/* The pause is over only once the guest has its memory. */
WAITS static void wait_out_outage(void *userdata) {
    AUTO_SESSION struct session *session = session_ref(userdata);
    log_warning("session %s is paused until the store gives its memory", session->id);
    session_pause(session, &(struct pause_order){PAUSED_BY_OUTAGE, .cause = "store"}, IGNORED);
    session_resume_unasked(session);
}

static void on_starved(struct sandbox *sandbox) {
    struct session *session = sandbox->owner;
    if (session_is_live(session) && !session_is_paused(session) && !session->operation)
        task_start(wait_out_outage, session);
}

/* Returns whether only a new sandbox can give it a network. Under gVisor, the guest's link ends
 * with its gateway. */
WAITS static bool replace_gateway(struct session *session) {
    AUTO_OPERATION struct operation operation;
    struct failure failure;
    if (operation_begin(&operation, session, OPERATION_REPAIR, &failure) < 0 || !session->sandbox ||
        session->network.gateway)
        return false;
    int result = session_is_paused(session) ? fail(&failure, -EAGAIN, "it is paused")
                                            : network_apply(session, &failure);
    if (result == 0 || task_is_cancelled())
        return false;
    if (!sandbox_can_capture(session->sandbox))
        log_warning("session %s gets no new gateway: %s", session->id, failure.text);
    return sandbox_can_capture(session->sandbox);
}

WAITS static void repair_network(void *userdata) {
    AUTO_SESSION struct session *session = session_ref(userdata);
    if (!replace_gateway(session))
        return;
    session_evict(session, "network", IGNORED);
    session_resume_unasked(session);
}

static void on_lost_gateway(struct session *session) {
    task_start(repair_network, session);
}

void session_events_start(void) {
    static const struct session_events events = {session_tear_down, on_timed_out, on_lost_gateway,
                                                 on_starved};
    session_events = &events;
}

bool sessions_interrupt_requests(void) {
    bool had_any = false;
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        had_any |= session->sandbox && agent_calls_interrupt(session->sandbox, false);
    return had_any;
}
