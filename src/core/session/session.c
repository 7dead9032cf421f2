#include "core/session/session.h"

#include <search.h>

#include "core/db/audit_coalescing.h"
#include "core/fleet/ownership.h"
#include "core/image/artifacts.h"
#include "core/sandbox/agent_call.h"
#include "core/session/pause.h"
#include "core/session/records.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/text.h"
#include "services/storage/saving.h"

#define RECORD_RETRY_PERIOD (5 * SECOND)
#define IDLE_CHECK_PERIOD_MIN (SECOND / 2)
#define STATE_BIT(state) (1u << (state))
#define ACTIVE (STATE_BIT(SESSION_ASSIGNED) | STATE_BIT(SESSION_RUNNING))
#define HALTED (STATE_BIT(SESSION_SNAPSHOTTING) | STATE_BIT(SESSION_PAUSED))

const char *const session_state_names[SESSION_STATE_COUNT] = {
    [SESSION_ASSIGNED] = "assigned",         [SESSION_RUNNING] = "running",
    [SESSION_SNAPSHOTTING] = "snapshotting", [SESSION_PAUSED] = "paused",
    [SESSION_TERMINATING] = "terminating",   [SESSION_TERMINATED] = "terminated",
};

const char *const end_reason_names[END_REASON_COUNT] = {
    [END_DELETED] = "deleted",     [END_TIMEOUT] = "timeout",
    [END_IDLE] = "idle",           [END_QUOTA] = "quota",
    [END_ABUSE] = "abuse",         [END_CRASHED] = "crashed",
    [END_HOST_LOST] = "host-lost", [END_STORE_FAILED] = "store-failed",
};

const char *const pauser_names[PAUSER_COUNT] = {
    [PAUSED_BY_CALLER] = "caller",
    [PAUSED_BY_TIMEOUT] = "timeout",
    [PAUSED_BY_HOST] = "host",
    [PAUSED_BY_OUTAGE] = "outage",
};

/* From each state, the states that may follow it. */
static const unsigned moves[SESSION_STATE_COUNT] = {
    [SESSION_ASSIGNED] = STATE_BIT(SESSION_RUNNING) | HALTED | STATE_BIT(SESSION_TERMINATING),
    [SESSION_RUNNING] = HALTED | STATE_BIT(SESSION_TERMINATING),
    [SESSION_SNAPSHOTTING] = ACTIVE | STATE_BIT(SESSION_TERMINATING),
    [SESSION_PAUSED] = ACTIVE | STATE_BIT(SESSION_TERMINATING),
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
static struct link live = LIST_INITIALIZER(live);
static size_t live_count;

static int by_id(const void *a, const void *b) {
    return strcmp(a, b);
}

bool session_move(struct session *session, enum session_state state) {
    bool allowed = moves[session->state] & STATE_BIT(state);
    if (allowed && session->tenant)
        session->tenant->paused += (state == SESSION_PAUSED) - (session->state == SESSION_PAUSED);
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
    open_execs_init(&session->open_execs);
    list_init(&session->errands);
    list_init(&session->network.broker.calls);
    memcpy(session->ended_by, ACTOR_SYSTEM, sizeof ACTOR_SYSTEM);
    session->end_needs_record = true;
    return session;
}

struct session *session_ref(struct session *session) {
    session->references++;
    return session;
}

void session_unref(struct session *session) {
    if (!session || --session->references > 0)
        return;
    open_execs_free(&session->open_execs);
    usage_history_free(&session->history);
    traffic_free(&session->network.traffic);
    json_decref(session->network.secrets);
    json_decref(session->network.names);
    json_decref(session->suspicion.probed);
    json_decref(session->settings);
    json_decref(session->needs);
    json_decref(session->end_details);
    free(session);
}

json_t *session_describe(const struct session *session) {
    json_t *description =
        json_pack("{s:s, s:s}", "id", session->id, "state", session_state_names[session->state]);
    json_object_update(description, session->settings);
    json_object_set_new(description, "created_at", json_string(format_time(session->created).text));
    json_object_set_new(description, "expires_at", json_string(format_time(session->expires).text));
    if (session->state == SESSION_PAUSED)
        json_object_update_new(description, json_pack("{s:s, s:s, s:b}", "paused_by",
                                                      pauser_names[session->paused_by], "paused_at",
                                                      format_time(session->paused_at).text,
                                                      "stored", *session->stored_as != '\0'));
    if (!session_is_live(session)) {
        json_object_set_new(description, "reason", json_string(end_reason_names[session->reason]));
        json_object_set_new(description, "cause", json_string(session_end_cause(session)));
        json_object_set_new(description, "ended_at", json_string(format_time(session->ended).text));
    }
    return description;
}

json_t *session_describe_usage(const struct session *session) {
    const struct usage *usage = &session->usage;
    const struct traffic *traffic = &session->network.traffic;
    return json_pack(
        "{s:I, s:I, s:I, s:I, s:I, s:o}", "cpu_ms",
        (json_int_t)((usage->cpu_time - session->cpu_before) / MILLISECOND), "peak_memory_bytes",
        (json_int_t)usage->peak_memory_bytes, "disk_bytes", (json_int_t)usage->disk_bytes,
        "egress_bytes", (json_int_t)traffic->egress_bytes, "download_bytes",
        (json_int_t)traffic->download_bytes, "destinations", traffic_describe(traffic));
}

const char *session_end_cause(const struct session *session) {
    return session->reason == END_QUOTA || session->reason == END_STORE_FAILED
               ? json_get_string(session->end_details, "cause")
               : NULL;
}

const char *session_tenant_name(const struct session *session) {
    return json_get_string(session->settings, "tenant");
}

uint64_t session_limit(const struct session *session, const char *name) {
    return json_get_integer(json_object_get(session->settings, "limits"), name);
}

struct audit_entry session_entry(const struct session *session, const char *kind, const char *actor,
                                 json_t *details) {
    return (struct audit_entry){kind, actor, session_tenant_name(session), session->id, details};
}

/* A measure that was overtaken by a later one, or whose cgroup has gone, is left out. */
void session_note_usage(struct session *session, const struct usage *usage) {
    if (usage->cpu_time < session->usage.cpu_time)
        return;
    uint64_t peak = MAX(session->usage.peak_memory_bytes, usage->peak_memory_bytes);
    session->usage = *usage;
    session->usage.peak_memory_bytes = peak;
    usage_history_note(&session->history, usage);
}

static void check_idle(struct timer *timer);

static void judge_idle(struct session *session, uint64_t guest_idle_time) {
    uint64_t timeout = json_get_duration(session->settings, "idle_timeout_s");
    uint64_t idle_time = session->requests_open > 0 ? 0 : monotonic_now() - session->last_request;
    idle_time = MIN(idle_time, guest_idle_time);
    if (timeout == 0 || !session_is_live(session) || session->state == SESSION_PAUSED)
        timer_stop(&session->idle_timer);
    else if (idle_time >= timeout)
        session_time_out(session, END_IDLE);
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
    session_time_out(CONTAINER_OF(timer, struct session, expiry_timer), END_TIMEOUT);
}

void session_restart_timers(struct session *session) {
    uint64_t now = wall_now();
    timer_start(&session->expiry_timer, MAX(session->expires, now) - now, on_expiry);
    judge_idle(session, 0);
}

static void on_death(struct sandbox *sandbox) {
    struct session *session = sandbox->owner;
    log_warning("session %s died: %s", sandbox->id, sandbox->last_words);
    if (sandbox->hit_quota)
        abuse_note_fatal_hit(session);
    session_end(session,
                sandbox->hit_quota     ? END_QUOTA
                : sandbox->death_error ? END_STORE_FAILED
                                       : END_CRASHED,
                json_pack("{s:o}", "cause", json_repaired_string(sandbox->last_words)));
}

static void remember(struct session *session) {
    if (!tsearch(session_ref(session), &table, by_id))
        abort();
}

struct resources session_needs(const struct session *session) {
    return resources_of(json_get_integer(session->settings, "vcpus"),
                        json_get_integer(session->settings, "memory_bytes"),
                        session_limit(session, "disk_bytes") / MIB * MIB);
}

void session_hold(struct session *session, const struct resources *resources) {
    admission_release(session->tenant, &session->resources);
    session->resources = *resources;
    admission_take(session->tenant, &session->resources);
}

uint64_t session_end_of_life(const struct session *session) {
    uint64_t lifetime = json_get_duration(session->tenant->policy, "max_lifetime_s");
    return lifetime ? session->created + lifetime : UINT64_MAX;
}

void session_attach(struct session *session, struct sandbox *sandbox) {
    session->sandbox = sandbox;
    sandbox->owner = session;
    sandbox->on_death = on_death;
    sandbox->on_outage = session_pause_for_outage;
    if (sandbox->is_dead)
        on_death(sandbox);
}

void session_activate(struct session *session, struct tenant *tenant, struct sandbox *sandbox) {
    bool is_paused = session->state == SESSION_PAUSED;
    remember(session);
    list_append(&live, &session->link);
    live_count++;
    session->tenant = tenant_ref(tenant);
    tenant->paused += is_paused;
    struct resources held = sandbox ? session_needs(session) : (struct resources){0};
    if (is_paused)
        held.of[RESOURCE_SESSIONS] = held.of[RESOURCE_VCPUS] = 0;
    session_hold(session, &held);
    artifacts_hold_for(session->settings);
    session->last_request = session->usage_stored_at = monotonic_now();
    session->suspicion.cpu_time = session->usage.cpu_time;
    session_restart_timers(session);
    if (sandbox)
        session_attach(session, sandbox);
}

bool sessions_interrupt_requests(void) {
    bool had_any = false;
    LIST_FOR_EACH (struct session, session, &live, link)
        had_any |= session->sandbox && agent_calls_interrupt(session->sandbox, false);
    return had_any;
}

const struct link *sessions_live(void) {
    return &live;
}

size_t sessions_live_count(void) {
    return live_count;
}

struct session *session_in_memory(const char *id) {
    struct session *const *found = tfind(id, &table, by_id);
    return found ? *found : NULL;
}

bool session_lives(const char *id) {
    return session_in_memory(id) != NULL;
}

void session_find(const char *id, session_callback *callback, void *userdata) {
    struct session *found = session_in_memory(id);
    if (found)
        callback(userdata, found, NULL);
    else
        record_find_ended(id, callback, userdata);
}

void session_begin_request(struct session *session) {
    session_ref(session)->requests_open++;
}

void session_end_request(struct session *session) {
    session->requests_open--;
    session->last_request = monotonic_now();
    session_unref(session);
}

void session_note_exec(struct session *session) {
    session->has_run = true;
    if (session->state == SESSION_ASSIGNED && session_move(session, SESSION_RUNNING))
        record_state(session);
}

void session_note_snapshotting(struct session *session, bool is_snapshotting) {
    session->has_run |= session->state == SESSION_RUNNING;
    if (session_move(session, is_snapshotting    ? SESSION_SNAPSHOTTING
                              : session->has_run ? SESSION_RUNNING
                                                 : SESSION_ASSIGNED))
        record_state(session);
}

static void finish_step(void *userdata);
static query_callback on_end_recorded;

static void write_end(struct timer *timer) {
    struct session *session = CONTAINER_OF(timer, struct session, expiry_timer);
    struct transaction *transaction = transaction_new();
    audit_flush_coalesced(session->id);
    if (session->travel.has_left) {
        record_departure(session, transaction);
    } else {
        open_execs_record_ends(session, transaction);
        traffic_add_records(session, transaction);
        record_end(session, transaction);
    }
    transaction_commit(transaction, on_end_recorded, session);
}

static void destroy_sandbox(struct session *session) {
    struct sandbox *sandbox = session->sandbox;
    session->sandbox = NULL;
    if (sandbox)
        sandbox_destroy(sandbox, session->reason == END_CRASHED ? DESTROY_KEEP_CONSOLE : 0,
                        finish_step, session);
}

/* The sandbox dies even if its end cannot be recorded. Until it can, memory answers for it. */
static void on_end_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct session *session = userdata;
    session->end_needs_record = failure != NULL;
    if (failure && session->state != SESSION_TERMINATED)
        log_error("cannot record the end of %s: %s", session->id, failure->text);
    destroy_sandbox(session);
    finish_step(session);
}

static void finish_step(void *userdata) {
    struct session *session = userdata;
    if (--session->steps_to_end > 0)
        return;
    session_move(session, SESSION_TERMINATED);
    LIST_FOR_EACH (struct end_waiter, waiter, &session->end_waiters, link) {
        list_remove(&waiter->link);
        waiter->callback(waiter->userdata);
        free(waiter);
    }
    if (session->end_needs_record) {
        session->steps_to_end = 1;
        timer_start(&session->expiry_timer, RECORD_RETRY_PERIOD, write_end);
        return;
    }
    tdelete(session, &table, by_id);
    session_unref(session);
}

/* The record goes first, or the next daemon could take a dead sandbox for a crash. One that is
 * doing harm does not wait for it. */
static void on_last_measure(void *userdata, const struct usage *usage) {
    struct session *session = userdata;
    session_note_usage(session, usage);
    session->steps_to_end = 1 + session->end_needs_record;
    bool needs_record = session->end_needs_record;
    if (!needs_record || session->reason == END_QUOTA || session->reason == END_ABUSE)
        destroy_sandbox(session);
    if (needs_record)
        write_end(&session->expiry_timer);
}

static void on_network_stopped(void *userdata) {
    struct session *session = userdata;
    if (session->sandbox) {
        sandbox_measure(session->sandbox, on_last_measure, session);
        return;
    }
    if (!session->travel.has_left)
        store_remove(session_tenant_name(session), PAUSED_FOLDER, session->stored_as, NULL, NULL);
    session->steps_to_end = 1;
    write_end(&session->expiry_timer);
}

static void note_end(struct session *session, enum end_reason reason) {
    session->reason = reason;
    session->ended = wall_now();
    if (session->travel.has_left)
        return;
    ownership_end(session->id, end_reason_names[reason]);
    log_info("session %s ended: %s", session->id, end_reason_names[reason]);
    metric_add(METRIC_SESSIONS_ENDED, 1, "reason=\"%s\"", end_reason_names[reason]);
}

void session_end(struct session *session, enum end_reason reason, json_t *details) {
    if (!session_move(session, SESSION_TERMINATING)) {
        json_decref(details);
        return;
    }
    session->end_details = details;
    note_end(session, reason);
    list_remove(&session->link);
    live_count--;
    admission_release(session->tenant, &session->resources);
    artifacts_release_for(session->settings);
    tenant_unref(session->tenant);
    session->tenant = NULL;
    timer_stop(&session->expiry_timer);
    timer_stop(&session->idle_timer);
    timer_stop(&session->storing_timer);
    open_execs_stop(&session->open_execs);
    network_stop(session, on_network_stopped, session);
    if (session->sandbox)
        sandbox_abandon(session->sandbox);
}

void session_let_go(struct session *session, const char *host) {
    if (!session_is_live(session))
        return;
    log_info("session %s has moved to %s", session->id, host);
    metric_add(METRIC_SESSIONS_MOVED, 1, "direction=\"%s\"", "out");
    session->travel.has_left = true;
    session_end(session, END_HOST_LOST, json_pack("{s:s}", "to", host));
}

void session_end_for_quota(struct session *session, const char *limit) {
    session_end(session, END_QUOTA, json_pack("{s:s}", "cause", limit));
}

void session_delete(struct session *session, const char *actor) {
    if (session_is_live(session))
        snprintf(session->ended_by, sizeof session->ended_by, "%s", actor);
    session_end(session, END_DELETED, NULL);
}

void session_await_end(struct session *session, void (*callback)(void *userdata), void *userdata) {
    if (session->state == SESSION_TERMINATED) {
        callback(userdata);
        return;
    }
    struct end_waiter *waiter = NEW(struct end_waiter);
    *waiter = (struct end_waiter){.callback = callback, .userdata = userdata};
    list_append(&session->end_waiters, &waiter->link);
}

void session_bury(struct session *session, enum end_reason reason) {
    remember(session);
    session_move(session, SESSION_TERMINATING);
    note_end(session, reason);
    session->steps_to_end = 1;
    write_end(&session->expiry_timer);
}
