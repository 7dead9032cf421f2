#include "core/session/resume.h"

#include "core/fleet/parking.h"
#include "core/session/admission.h"
#include "core/session/operation.h"
#include "core/session/pause.h"
#include "core/session/pool.h"
#include "core/session/quiesce.h"
#include "core/session/records.h"
#include "core/session/stored_copy.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"

/* The steps follow each other from the bottom of this file to its top. */
struct waking {
    struct session *session;
    const char *actor;
    struct resources held_before;
    uint64_t expires;
    struct stored_copy copy;
    bool has_stirred; /* the session's sandbox runs, with its user's processes still frozen */
    struct failure failure;
    control_callback *callback;
    void *userdata;
};

struct resuming {
    struct errand errand;
    const char *actor;
    control_callback *callback;
    void *userdata;
};

static void finish(void *userdata, const struct failure *failure) {
    AUTO_FREE struct waking *waking = userdata;
    stored_copy_release(&waking->copy);
    waking->callback(waking->userdata, failure);
}

static void give_up(void *userdata) {
    struct waking *waking = userdata;
    if (session_is_live(waking->session))
        session_hold(waking->session, &waking->held_before);
    finish(waking, &waking->failure);
}

static void destroy_copy(void *userdata) {
    struct waking *waking = userdata;
    sandbox_destroy(waking->copy.sandbox, DESTROY_AND_WAIT | DESTROY_KEEP_CONSOLE, give_up, waking);
}

static void on_still_again(void *waking, const struct failure *unused) {
    give_up(waking);
}

/* Leaves it as paused as it was. A session that has ended destroys the sandbox that it has. */
static void undo(struct waking *waking) {
    struct session *session = waking->session;
    if (waking->has_stirred && !session_is_live(session)) {
        if (waking->copy.stored)
            waking->copy.stored->is_spent = !session->travel.has_left;
        give_up(waking);
    } else if (waking->has_stirred && waking->copy.sandbox) {
        session->sandbox = NULL;
        network_stop(session, destroy_copy, waking);
    } else if (waking->has_stirred) {
        sandbox_pause(session->sandbox, on_still_again, waking);
    } else {
        (waking->copy.sandbox ? destroy_copy : give_up)(waking);
    }
}

/* Returns false, having given up, after a failure or the session's end. */
static bool goes_on(struct waking *waking, const struct failure *failure) {
    if (!failure && session_is_live(waking->session))
        return true;
    if (failure)
        waking->failure = *failure;
    else
        fail(&waking->failure, -ESHUTDOWN, "the session has ended");
    undo(waking);
    return false;
}

/* Only now may the user's processes run: had the daemon died before, none would have run twice. */
static void on_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct waking *waking = userdata;
    struct session *session = waking->session;
    if (!goes_on(waking, failure))
        return;
    session->expires = waking->expires;
    session->last_request = monotonic_now();
    session_move(session, SESSION_RUNNING);
    timer_stop(&session->storing_timer);
    session_restart_timers(session);
    if (waking->copy.sandbox) {
        waking->copy.stored->is_spent = true;
        *session->stored_as = '\0';
        abuse_note_adoption(session);
        session_attach(session, waking->copy.sandbox);
    }
    session_thaw(session, finish, waking);
}

static void record(void *userdata, const struct failure *failure) {
    struct waking *waking = userdata;
    const struct session *session = waking->session;
    if (!goes_on(waking, failure))
        return;
    bool goes_on_as_before = session_is_shelved(session) && equal(waking->actor, ACTOR_SYSTEM);
    waking->expires = goes_on_as_before
                          ? session->expires
                          : MIN(wall_now() + json_get_duration(session->settings, "timeout_s"),
                                session_end_of_life(session));
    struct transaction *transaction =
        waking->copy.sandbox ? transaction_new_durable() : transaction_new();
    record_usage(session, transaction);
    record_resume(session, session->sandbox->slot, waking->expires, waking->actor, transaction);
    transaction_commit(transaction, on_recorded, waking);
}

static void connect_network(void *userdata, const struct failure *failure) {
    struct waking *waking = userdata;
    if (goes_on(waking, failure))
        network_apply(waking->session, record, waking);
}

/* The new sandbox counts its CPU time from zero. Until the record, its death ends no session. */
static void on_started(void *userdata, const struct failure *failure) {
    struct waking *waking = userdata;
    struct session *session = waking->session;
    if (!goes_on(waking, failure))
        return;
    session->cpu_before -= session->usage.cpu_time;
    session->usage.cpu_time = 0;
    session->sandbox = waking->copy.sandbox;
    waking->has_stirred = true;
    connect_network(waking, NULL);
}

static void on_unparked(void *userdata, const struct failure *failure) {
    struct waking *waking = userdata;
    if (goes_on(waking, failure))
        stored_copy_start(&waking->copy, true, on_started, waking);
}

static void on_admitted(void *userdata, const struct failure *refusal) {
    struct waking *waking = userdata;
    struct session *session = waking->session;
    struct failure failure;
    if (refusal)
        fail(&failure, refusal->error == -EDQUOT ? -EUSERS : -EAGAIN, "%s", refusal->text);
    if (!goes_on(waking, refusal ? &failure : NULL))
        return;
    const struct resources all = session_needs(session);
    session_hold(session, &all);
    pools_make_room();
    waking->has_stirred = session->sandbox != NULL;
    if (session->sandbox)
        sandbox_resume(session->sandbox, NULL, connect_network, waking);
    else
        session_unpark(session, on_unparked, waking);
}

/* One that a drain has failed to move goes on here. */
static void admit(struct waking *waking) {
    const struct session *session = waking->session;
    struct resources more = session_needs(session);
    for (enum resource each = 0; each < RESOURCE_COUNT; each++)
        more.of[each] -= session->resources.of[each];
    admission_ask(session->tenant, &more, session->travel.is_leaving, on_admitted, waking);
}

void session_wake(struct session *session, const char *actor, control_callback *callback,
                  void *userdata) {
    if (session->state != SESSION_PAUSED ||
        (equal(actor, ACTOR_SYSTEM) && session->paused_by < PAUSED_BY_HOST)) {
        callback(userdata, NULL);
        return;
    }
    struct waking *waking = NEW(struct waking);
    *waking = (struct waking){session, actor, session->resources, .callback = callback,
                              .userdata = userdata};
    if (!session->sandbox && stored_copy_check(&waking->copy, session, &waking->failure) < 0)
        finish(waking, &waking->failure);
    else
        admit(waking);
}

static void on_woken(void *userdata, const struct failure *failure) {
    AUTO_FREE struct resuming *resuming = userdata;
    resuming->callback(resuming->userdata, failure);
    errand_end(&resuming->errand);
}

static void begin(struct errand *errand) {
    struct resuming *resuming = CONTAINER_OF(errand, struct resuming, errand);
    session_wake(errand->session, resuming->actor, on_woken, resuming);
}

void session_resume(struct session *session, const char *actor, control_callback *callback,
                    void *userdata) {
    struct resuming *resuming = NEW(struct resuming);
    *resuming = (struct resuming){{.wakes = true}, actor, callback, userdata};
    errand_queue(&resuming->errand, session, begin);
}

static void on_resumed_unasked(void *userdata, const struct failure *failure) {
    const struct session *session = userdata;
    if (failure && session_is_live(session))
        log_warning("session %s stays paused: %s", session->id, failure->text);
}

void session_resume_unasked(struct session *session) {
    session_resume(session, ACTOR_SYSTEM, on_resumed_unasked, session);
}
