#include "core/session/pause.h"

#include "core/fleet/parking.h"
#include "core/sandbox/agent_call.h"
#include "core/sandbox/backend.h"
#include "core/session/admission.h"
#include "core/session/operation.h"
#include "core/session/quiesce.h"
#include "core/session/records.h"
#include "core/session/resume.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/storage/saving.h"

#define STORING_RETRY_PERIOD MINUTE
/* How long a pause waits for the answers to requests that the guest has just been given. */
#define SETTLING_PATIENCE (2 * SECOND)
#define SETTLING_POLL (5 * MILLISECOND)
/* How long a session that has timed out may run on, while its pause waits for its turn. */
#define TURN_PATIENCE (5 * MINUTE)

/* The steps follow each other from the middle of this file to its top. */
struct pausing {
    struct errand errand;
    char actor[TOKEN_ID_CAPACITY];
    bool pauses, stores;
    enum pauser by;
    const char *cause; /* for the audit, if it is the host's wish */
    uint64_t settles_by;
    struct timer timer;
    bool must_still; /* after its record, since the guest cannot answer yet */
    enum session_state state_before;
    struct capture *capture;
    char name[STORED_NAME_CAPACITY];
    struct sandbox *sandbox;
    struct failure failure;
    control_callback *callback;
    void *userdata;
};

static void put_away(struct session *session);

static void on_storing_due(struct timer *timer) {
    put_away(CONTAINER_OF(timer, struct session, storing_timer));
}

static bool can_be_put_away(const struct session *session) {
    return session->state == SESSION_PAUSED && session->sandbox &&
           sandbox_can_capture(session->sandbox);
}

static void finish(void *userdata, const struct failure *failure) {
    AUTO_FREE struct pausing *pausing = userdata;
    struct session *session = pausing->errand.session;
    capture_unref(pausing->capture);
    timer_stop(&pausing->timer);
    if (can_be_put_away(session) && (failure || !timer_is_running(&session->storing_timer)))
        timer_start(&session->storing_timer,
                    failure ? STORING_RETRY_PERIOD
                            : (uint64_t)(session_settings()->pause_in_memory_s * SECOND),
                    on_storing_due);
    if (pausing->callback)
        pausing->callback(pausing->userdata, failure);
    else if (failure && session_is_live(session))
        log_warning("the paused session %s stays in memory: %s", session->id, failure->text);
    errand_end(&pausing->errand);
}

/* Returns false, having finished, after a failure or the session's end. */
static bool goes_on(struct pausing *pausing, const struct failure *failure) {
    struct failure ended;
    fail(&ended, -ESHUTDOWN, "the session has ended");
    if (!failure && session_is_live(pausing->errand.session))
        return true;
    if (*pausing->name)
        store_remove(session_tenant_name(pausing->errand.session), PAUSED_FOLDER, pausing->name,
                     NULL, NULL);
    finish(pausing, failure ?: &ended);
    return false;
}

/* It is stored whether or not the fleet knows, which is told again later. */
static void on_parked(void *pausing, const struct failure *unused) {
    finish(pausing, NULL);
}

/* Its folder is gone too, so a resume can have the same id. */
static void on_destroyed(void *userdata) {
    struct pausing *pausing = userdata;
    if (session_is_live(pausing->errand.session))
        session_hold(pausing->errand.session, &(struct resources){0});
    session_park(pausing->errand.session, on_parked, pausing);
}

static void on_network_stopped(void *userdata) {
    struct pausing *pausing = userdata;
    struct session *session = pausing->errand.session;
    if (session_is_live(session)) {
        struct transaction *transaction = transaction_new();
        record_usage(session, transaction);
        transaction_commit(transaction, NULL, NULL);
    }
    sandbox_destroy(pausing->sandbox, DESTROY_AND_WAIT, on_destroyed, pausing);
}

static void on_storing_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct pausing *pausing = userdata;
    struct session *session = pausing->errand.session;
    if (!goes_on(pausing, failure))
        return;
    memcpy(session->stored_as, pausing->name, sizeof session->stored_as);
    pausing->sandbox = session->sandbox;
    session->sandbox = NULL;
    pausing->sandbox->on_death = NULL;
    pausing->sandbox->on_outage = NULL;
    sandbox_died(pausing->sandbox, SANDBOX_PUT_AWAY);
    sandbox_thaw_gateway(pausing->sandbox);
    network_stop(session, on_network_stopped, pausing);
}

static void on_measured(void *userdata, const struct usage *usage) {
    struct pausing *pausing = userdata;
    struct session *session = pausing->errand.session;
    if (!goes_on(pausing, NULL))
        return;
    session_note_usage(session, usage);
    struct transaction *transaction = transaction_new_durable();
    record_usage(session, transaction);
    record_storing(session, pausing->name, transaction);
    transaction_commit(transaction, on_storing_recorded, pausing);
}

static void on_saved(void *userdata, json_t *header, const struct failure *failure) {
    struct pausing *pausing = userdata;
    struct session *session = pausing->errand.session;
    if (failure)
        *pausing->name = '\0';
    if (!goes_on(pausing, failure))
        return;
    if (pausing->pauses || !errands_will_wake(session)) {
        sandbox_measure(session->sandbox, on_measured, pausing);
        return;
    }
    store_remove(session_tenant_name(session), PAUSED_FOLDER, pausing->name, NULL, NULL);
    finish(pausing, NULL);
}

json_t *session_header(const struct session *session, uint64_t expires, json_t *summary) {
    json_t *header =
        json_pack("{s:I, s:o*, s:O, s:O*}", "expires_us", (json_int_t)expires, "summary", summary,
                  "settings", session->settings, "needs", session->needs);
    json_object_update_new(header, network_describe(session));
    return header;
}

uint64_t session_end_of_pause(const struct session *session) {
    uint64_t ttl =
        json_get_duration(session->settings, "paused_ttl_s") ?: PAUSED_TTL_DEFAULT_S * SECOND;
    return MIN(session->paused_at + ttl, session_end_of_life(session));
}

/* One that is shelved may yet be paused for longer, and is not stored again for that. */
static void on_captured(void *userdata, struct capture *capture, const struct failure *failure) {
    struct pausing *pausing = userdata;
    struct session *session = pausing->errand.session;
    pausing->capture = capture;
    if (!goes_on(pausing, failure))
        return;
    snprintf(pausing->name, sizeof pausing->name, "%s.%lu", session->id, wall_now());
    store_save(&(struct save_order){session->tenant, PAUSED_FOLDER, pausing->name,
                                    session_header(session, session_end_of_pause(session), NULL),
                                    capture, session_layer_shape(session)},
               on_saved, pausing);
}

static void interrupt_requests(const struct pausing *pausing) {
    struct session *session = pausing->errand.session;
    session->pause_stores = pausing->stores;
    if (session->sandbox)
        agent_calls_interrupt(session->sandbox, !pausing->stores);
}

static void store_if_asked(struct pausing *pausing) {
    struct session *session = pausing->errand.session;
    const struct layer_shape shape = session_layer_shape(session);
    if (pausing->stores && can_be_put_away(session) &&
        (pausing->pauses || !errands_will_wake(session)))
        sandbox_capture(session->sandbox, &shape, true, on_captured, pausing);
    else
        session_park(session, on_parked, pausing);
}

static void give_up(void *userdata, const struct failure *unused) {
    struct pausing *pausing = userdata;
    struct session *session = pausing->errand.session;
    if (session_is_live(session)) {
        session_move(session, pausing->state_before);
        session_restart_timers(session);
    }
    finish(pausing, &pausing->failure);
}

bool session_is_shelved(const struct session *session) {
    return session->state == SESSION_PAUSED && session->paused_by == PAUSED_BY_HOST;
}

static uint64_t next_expiry(const struct pausing *pausing) {
    const struct session *session = pausing->errand.session;
    return MIN(pausing->by == PAUSED_BY_HOST ? session->expires : UINT64_MAX,
               session_end_of_pause(session));
}

static void on_still_at_last(void *pausing, const struct failure *failure) {
    if (goes_on(pausing, failure))
        store_if_asked(pausing);
}

static void on_pause_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct pausing *pausing = userdata;
    struct session *session = pausing->errand.session;
    if (failure && pausing->state_before == SESSION_PAUSED) {
        finish(pausing, failure);
    } else if (failure) {
        pausing->failure = *failure;
        session_stir(session, give_up, pausing);
    } else if (goes_on(pausing, NULL)) {
        struct resources kept = session->resources;
        kept.of[RESOURCE_SESSIONS] = kept.of[RESOURCE_VCPUS] = 0;
        session_hold(session, &kept);
        session->expires = next_expiry(pausing);
        session->travel.is_parked = false;
        session->paused_by = pausing->by;
        session_restart_timers(session);
        interrupt_requests(pausing);
        if (pausing->must_still)
            session_still(session, on_still_at_last, pausing);
        else
            store_if_asked(pausing);
    }
}

static void on_still(void *userdata, const struct failure *failure) {
    struct pausing *pausing = userdata;
    struct session *session = pausing->errand.session;
    if (failure) {
        pausing->failure = *failure;
        give_up(pausing, NULL);
        return;
    }
    struct transaction *transaction = transaction_new();
    record_pause(session, pausing->by, next_expiry(pausing), pausing->actor, pausing->cause,
                 transaction);
    transaction_commit(transaction, on_pause_recorded, pausing);
}

/* So that each request that it cuts is known to have begun, or not. */
static void settle_requests(struct timer *timer) {
    struct pausing *pausing = CONTAINER_OF(timer, struct pausing, timer);
    struct session *session = pausing->errand.session;
    if (!goes_on(pausing, NULL))
        return;
    pausing->must_still = session->sandbox->starved_since != 0;
    if (pausing->must_still)
        on_still(pausing, NULL);
    else if (agent_calls_are_due(session->sandbox) && monotonic_now() < pausing->settles_by)
        timer_start(timer, SETTLING_POLL, settle_requests);
    else
        session_still(session, on_still, pausing);
}

static void begin(struct errand *errand) {
    struct pausing *pausing = CONTAINER_OF(errand, struct pausing, errand);
    struct session *session = errand->session;
    struct failure failure;
    if (!goes_on(pausing, NULL))
        return;
    pausing->state_before = session->state;
    if (pausing->pauses && !pausing->cause && session->state == SESSION_PAUSED &&
        session->paused_by >= PAUSED_BY_HOST) {
        on_still(pausing, NULL);
    } else if (session->state == SESSION_PAUSED || !pausing->pauses) {
        if (pausing->pauses && !pausing->cause && pausing->stores)
            interrupt_requests(pausing);
        store_if_asked(pausing);
    } else if (!pausing->cause && session->tenant->paused >= tenant_max_paused(session->tenant)) {
        fail(&failure, -EUSERS, "the tenant %s is at its limit of %lu paused sessions; delete one",
             session->tenant->name, tenant_max_paused(session->tenant));
        finish(pausing, &failure);
    } else {
        session->paused_at = wall_now();
        session->paused_by = pausing->by;
        session->pause_stores = pausing->stores;
        session_move(session, SESSION_PAUSED);
        timer_stop(&session->expiry_timer);
        timer_stop(&session->idle_timer);
        timer_stop(&session->storing_timer);
        pausing->settles_by = monotonic_now() + SETTLING_PATIENCE;
        settle_requests(&pausing->timer);
    }
}

void session_pause(struct session *session, const char *actor, bool stores,
                   control_callback *callback, void *userdata) {
    struct pausing *pausing = NEW(struct pausing);
    *pausing = (struct pausing){
        .pauses = true, .stores = stores, .callback = callback, .userdata = userdata};
    pausing->by = equal(actor, ACTOR_SYSTEM) ? PAUSED_BY_TIMEOUT : PAUSED_BY_CALLER;
    snprintf(pausing->actor, sizeof pausing->actor, "%s", actor);
    errand_queue(&pausing->errand, session, begin);
}

void session_shelve(struct session *session, const char *cause, control_callback *callback,
                    void *userdata) {
    struct pausing *pausing = NEW(struct pausing);
    *pausing = (struct pausing){.actor = ACTOR_SYSTEM,
                                .pauses = true,
                                .stores = true,
                                .by = PAUSED_BY_HOST,
                                .cause = cause,
                                .callback = callback,
                                .userdata = userdata};
    errand_queue(&pausing->errand, session, begin);
}

static void on_outage_over(void *session, const struct failure *failure) {
    session_resume_unasked(session);
}

void session_pause_for_outage(struct sandbox *sandbox) {
    struct session *session = sandbox->owner;
    if (!session_is_live(session) || session->state == SESSION_PAUSED ||
        !list_is_empty(&session->errands))
        return;
    log_warning("session %s is paused until the store gives its memory", session->id);
    struct pausing *pausing = NEW(struct pausing);
    *pausing = (struct pausing){.actor = ACTOR_SYSTEM,
                                .pauses = true,
                                .by = PAUSED_BY_OUTAGE,
                                .cause = "store",
                                .callback = on_outage_over,
                                .userdata = session};
    errand_queue(&pausing->errand, session, begin);
}

static void put_away(struct session *session) {
    struct pausing *pausing = NEW(struct pausing);
    pausing->stores = true;
    errand_queue(&pausing->errand, session, begin);
}

void sessions_put_away_paused(void) {
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        if (can_be_put_away(session))
            put_away(session);
}

static void on_paused_in_time(void *userdata, const struct failure *failure) {
    struct session *session = userdata;
    if (failure)
        session_end(session, session->reason,
                    json_pack("{s:o}", "cause", json_repaired_string(failure->text)));
}

static void on_overdue(struct timer *timer) {
    struct session *session = CONTAINER_OF(timer, struct session, expiry_timer);
    session_end(session, session->reason, json_pack("{s:s}", "cause", "it was too busy to pause"));
}

void session_time_out(struct session *session, enum end_reason reason) {
    uint64_t now = wall_now();
    if ((session->state == SESSION_PAUSED && !session_is_shelved(session)) ||
        now + SECOND >= session_end_of_life(session) ||
        !equal(json_get_string(session->settings, "on_timeout"), "pause")) {
        session_end(session, reason, NULL);
        return;
    }
    session->reason = reason;
    timer_start(&session->expiry_timer, MIN(TURN_PATIENCE, session_end_of_life(session) - now),
                on_overdue);
    timer_stop(&session->idle_timer);
    session_pause(session, ACTOR_SYSTEM, false, on_paused_in_time, session);
}

static void on_settled(void *userdata, const struct failure *failure) {
    struct pausing *pausing = userdata;
    if (pausing->errand.session->paused_by == PAUSED_BY_OUTAGE)
        session_resume_unasked(pausing->errand.session);
    finish(pausing, NULL);
}

static void settle(struct errand *errand) {
    struct pausing *pausing = CONTAINER_OF(errand, struct pausing, errand);
    if (errand->session->state == SESSION_PAUSED)
        sandbox_pause(errand->session->sandbox, on_settled, pausing);
    else
        session_stir(errand->session, on_settled, pausing);
}

void session_settle_adopted(struct session *session) {
    errand_queue(&NEW(struct pausing)->errand, session, settle);
}
