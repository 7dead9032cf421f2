#include "session/session.h"

#include <search.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "isolation/agent_call.h"
#include "session/records.h"

#define RECORD_RETRY_PERIOD (5 * SECOND)
#define STATE_BIT(state) (1u << (state))

const char *const session_state_names[SESSION_STATE_COUNT] = {
    [SESSION_ASSIGNED] = "assigned",
    [SESSION_RUNNING] = "running",
    [SESSION_TERMINATING] = "terminating",
    [SESSION_TERMINATED] = "terminated",
};

const char *const end_reason_names[END_REASON_COUNT] = {
    [END_DELETED] = "deleted", [END_TIMEOUT] = "timeout", [END_IDLE] = "idle",
    [END_QUOTA] = "quota",     [END_CRASHED] = "crashed", [END_HOST_LOST] = "host-lost",
};

/* From each state, the states that may follow it. */
static const unsigned moves[SESSION_STATE_COUNT] = {
    [SESSION_ASSIGNED] = STATE_BIT(SESSION_RUNNING) | STATE_BIT(SESSION_TERMINATING),
    [SESSION_RUNNING] = STATE_BIT(SESSION_TERMINATING),
    [SESSION_TERMINATING] = STATE_BIT(SESSION_TERMINATED),
    [SESSION_TERMINATED] = 0,
};

struct end_waiter {
    struct link link;
    void (*callback)(void *userdata);
    void *userdata;
};

/* The sessions whose end is not yet on record. It holds a reference to each. */
static void *table;
static size_t live_count;

static int by_id(const void *a, const void *b) {
    return strcmp(a, b);
}

static bool move(struct session *session, enum session_state state) {
    bool allowed = moves[session->state] & STATE_BIT(state);
    if (allowed)
        session->state = state;
    return allowed;
}

struct session *session_new(const char *id, json_t *settings) {
    struct session *session = NEW(struct session);
    snprintf(session->id, sizeof session->id, "%s", id);
    session->references = 1;
    session->settings = settings;
    list_init(&session->end_waiters);
    return session;
}

void session_unref(struct session *session) {
    if (!session || --session->references > 0)
        return;
    json_decref(session->settings);
    free(session);
}

json_t *session_describe(const struct session *session) {
    json_t *description =
        json_pack("{s:s, s:s}", "id", session->id, "state", session_state_names[session->state]);
    json_object_update(description, session->settings);
    json_object_set_new(description, "created_at", json_string(format_time(session->created).text));
    json_object_set_new(description, "expires_at", json_string(format_time(session->expires).text));
    if (!session_is_live(session)) {
        json_object_set_new(description, "reason", json_string(end_reason_names[session->reason]));
        json_object_set_new(description, "ended_at", json_string(format_time(session->ended).text));
    }
    return description;
}

static uint64_t idle_timeout_of(const struct session *session) {
    return (uint64_t)(json_number_value(json_object_get(session->settings, "idle_timeout_s")) *
                      SECOND);
}

static void check_idle(struct timer *timer);

static void judge_idle(struct session *session, uint64_t guest_idle_time) {
    uint64_t timeout = idle_timeout_of(session);
    uint64_t idle_time = session->requests_open > 0 ? 0 : monotonic_now() - session->last_request;
    idle_time = MIN(idle_time, guest_idle_time);
    if (idle_time >= timeout)
        session_end(session, END_IDLE, NULL, NULL);
    else if (session_is_live(session))
        timer_start(&session->idle_timer, timeout - idle_time, check_idle);
}

/* A guest that lies here only lives until its session's timeout. */
static void on_activity(void *userdata, json_t *reply, const struct failure *failure) {
    judge_idle(userdata, failure ? UINT64_MAX : json_get_integer(reply, "idle_ms") * MILLISECOND);
    session_unref(userdata);
}

/* Only the agent knows of a foreground exec whose client has gone. */
static void check_idle(struct timer *timer) {
    struct session *session = CONTAINER_OF(timer, struct session, idle_timer);
    session->references++;
    agent_ask(session->sandbox, json_pack("{s:s}", "op", "activity"), 0, on_activity, session);
}

static void on_expiry(struct timer *timer) {
    session_end(CONTAINER_OF(timer, struct session, expiry_timer), END_TIMEOUT, NULL, NULL);
}

static void on_death(struct sandbox *sandbox) {
    log_warning("session %s died: %s", sandbox->id, sandbox->last_words);
    session_end(sandbox->owner, sandbox->hit_quota ? END_QUOTA : END_CRASHED, NULL, NULL);
}

void session_activate(struct session *session, struct sandbox *sandbox) {
    if (!tsearch(session, &table, by_id))
        abort();
    session->references++;
    live_count++;
    session->sandbox = sandbox;
    sandbox->owner = session;
    sandbox->on_death = on_death;

    uint64_t now = wall_now();
    timer_start(&session->expiry_timer, MAX(session->expires, now) - now, on_expiry);
    session->last_request = monotonic_now();
    if (idle_timeout_of(session) > 0)
        judge_idle(session, 0);
}

size_t sessions_live_count(void) {
    return live_count;
}

void session_find(const char *id, session_callback *callback, void *userdata) {
    struct session *const *found = tfind(id, &table, by_id);
    if (found)
        callback(userdata, *found, NULL);
    else
        record_find_ended(id, callback, userdata);
}

void session_begin_request(struct session *session) {
    session->references++;
    session->requests_open++;
}

void session_end_request(struct session *session) {
    session->requests_open--;
    session->last_request = monotonic_now();
    session_unref(session);
}

void session_note_exec(struct session *session) {
    if (move(session, SESSION_RUNNING))
        record_update(session, NULL, NULL);
}

static void forget(struct session *session) {
    tdelete(session, &table, by_id);
    session_unref(session);
}

static void record_end_again(struct timer *timer);

static void on_end_recorded_again(void *userdata, json_t *rows, const struct failure *failure) {
    struct session *session = userdata;
    if (failure)
        timer_start(&session->expiry_timer, RECORD_RETRY_PERIOD, record_end_again);
    else
        forget(session);
}

static void record_end_again(struct timer *timer) {
    struct session *session = CONTAINER_OF(timer, struct session, expiry_timer);
    record_update(session, on_end_recorded_again, session);
}

static void finish_step(void *userdata) {
    struct session *session = userdata;
    if (--session->steps_to_end > 0)
        return;
    move(session, SESSION_TERMINATED);
    LIST_FOR_EACH (struct end_waiter, waiter, &session->end_waiters, link) {
        list_remove(&waiter->link);
        waiter->callback(waiter->userdata);
        free(waiter);
    }
    if (session->end_is_recorded)
        forget(session);
    else
        timer_start(&session->expiry_timer, RECORD_RETRY_PERIOD, record_end_again);
}

/* The sandbox dies even if its end cannot be recorded. Until it can, memory answers for it. */
static void on_end_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct session *session = userdata;
    session->end_is_recorded = !failure;
    if (failure)
        log_error("cannot record the end of %s: %s", session->id, failure->text);
    finish_step(session);
}

static void begin_end(struct session *session, enum end_reason reason) {
    struct sandbox *sandbox = session->sandbox;
    session->sandbox = NULL;
    session->reason = reason;
    session->ended = wall_now();
    live_count--;
    timer_stop(&session->expiry_timer);
    timer_stop(&session->idle_timer);
    log_info("session %s ended: %s", session->id, end_reason_names[reason]);

    session->steps_to_end = 2;
    record_update(session, on_end_recorded, session);
    sandbox_destroy(sandbox, reason == END_CRASHED ? DESTROY_KEEP_CONSOLE : 0, finish_step,
                    session);
}

void session_end(struct session *session, enum end_reason reason, void (*callback)(void *userdata),
                 void *userdata) {
    if (move(session, SESSION_TERMINATING))
        begin_end(session, reason);
    if (!callback)
        return;
    if (session->state == SESSION_TERMINATED) {
        callback(userdata);
        return;
    }
    struct end_waiter *waiter = NEW(struct end_waiter);
    *waiter = (struct end_waiter){.callback = callback, .userdata = userdata};
    list_append(&session->end_waiters, &waiter->link);
}
