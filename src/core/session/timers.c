#include "core/session/timers.h"

#include "core/sandbox/agent_call.h"

#define IDLE_CHECK_PERIOD_MIN (SECOND / 2)

static void check_idle(struct timer *timer);

static void judge_idle(struct session *session, uint64_t guest_idle_time) {
    uint64_t timeout = json_get_duration(session->settings, "idle_timeout_s");
    uint64_t idle_time = session->requests_open > 0 ? 0 : monotonic_now() - session->last_request;
    idle_time = MIN(idle_time, guest_idle_time);
    if (timeout == 0 || !session_is_live(session) || session_is_paused(session))
        timer_stop(&session->idle_timer);
    else if (idle_time >= timeout)
        session_events->timed_out(session, END_IDLE);
    else
        timer_start(&session->idle_timer, MAX(timeout - idle_time, IDLE_CHECK_PERIOD_MIN),
                    check_idle);
}

/* A guest that lies here only lives until its session's timeout. */
static void on_activity(void *userdata, json_t *reply, const struct failure *failure) {
    judge_idle(userdata, failure ? UINT64_MAX : json_get_integer(reply, "idle_ms") * MILLISECOND);
    session_unref(userdata);
}

/* Only the agent knows of a foreground exec whose client has gone. */
static void check_idle(struct timer *timer) {
    struct session *session = CONTAINER_OF(timer, struct session, idle_timer);
    agent_inquire(session->sandbox, json_pack("{s:s}", "op", "activity"), on_activity,
                  session_ref(session));
}

static void on_expiry(struct timer *timer) {
    session_events->timed_out(CONTAINER_OF(timer, struct session, expiry_timer), END_TIMEOUT);
}

void session_restart_timers(struct session *session) {
    uint64_t now = wall_now();
    if (!session_is_live(session))
        return;
    timer_start(&session->expiry_timer, MAX(session->expires, now) - now, on_expiry);
    judge_idle(session, 0);
}

void session_stop_timers(struct session *session) {
    timer_stop(&session->expiry_timer);
    timer_stop(&session->idle_timer);
    timer_stop(&session->storing_timer);
}

uint64_t session_end_of_life(const struct session *session) {
    uint64_t lifetime = json_get_duration(session->tenant->policy, "max_lifetime_s");
    return lifetime ? session->created + lifetime : UINT64_MAX;
}

uint64_t session_end_of_pause(const struct session *session) {
    uint64_t ttl =
        json_get_duration(session->settings, "paused_ttl_s") ?: PAUSED_TTL_DEFAULT_S * SECOND;
    return MIN(session->paused_at + ttl, session_end_of_life(session));
}
