#include "core/fleet/departure.h"

#include "core/db/switches.h"
#include "core/fleet/membership.h"
#include "core/fleet/ownership.h"
#include "core/fleet/parking.h"
#include "core/fleet/peers.h"
#include "core/session/admission.h"
#include "core/session/pause.h"
#include "core/session/resume.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/members.h"
#include "lib/log.h"
#include "lib/text.h"

#define AT_ONCE 4
#define HOSTS_TRIED_MAX 3
#define TAKING_PATIENCE (30 * SECOND)
#define REST_AFTER_FAILURE (20 * SECOND)
/* For this long, a drain passes over sessions that have a request open. */
#define REQUEST_PATIENCE MINUTE

/* The steps follow each other from the middle of this file to its top. */
struct departure {
    struct errand errand;
    struct session *session;
    bool was_awake;
    json_t *tried; /* names of hosts */
    struct failure failure;
};

static size_t count;
static uint64_t drain_began;
static struct timer timer;

static void review_soon(struct timer *unused) {
    departures_review();
}

static void finish(void *userdata, const struct failure *unused) {
    AUTO_FREE struct departure *departure = userdata;
    departure->session->travel.is_leaving = false;
    departure->session->travel.rests_until = monotonic_now() + REST_AFTER_FAILURE;
    errand_end(&departure->errand);
    session_unref(departure->session);
    json_decref(departure->tried);
    count--;
    timer_start(&timer, 0, review_soon);
}

static void stay(struct departure *departure) {
    struct session *session = departure->session;
    if (session_is_live(session))
        log_warning("session %s stays on this host: %s", session->id, departure->failure.text);
    if (departure->was_awake && session_is_shelved(session))
        session_wake(session, ACTOR_SYSTEM, finish, departure);
    else
        finish(departure, NULL);
}

static const struct member *choose_host(const struct session *session, const json_t *tried) {
    AUTO_JSON json_t *host_class = session_host_class(session),
                     *spared = json_pack("[s]", membership_name());
    json_array_extend(spared, (json_t *)tried);
    return member_choose(host_class, spared);
}

static void offer(void *userdata, const struct failure *failure);

static void on_ownership_read(void *userdata, json_t *record, const struct failure *unused) {
    struct departure *departure = userdata;
    session_heed_ownership(departure->session);
    offer(departure, NULL);
}

/* Only etcd can say whose it is now. */
static void on_answered(void *userdata, json_t *reply, const struct failure *failure) {
    struct departure *departure = userdata;
    if (failure)
        departure->failure = *failure;
    ownership_read_record(departure->session->id, on_ownership_read, departure);
}

static void offer(void *userdata, const struct failure *failure) {
    struct departure *departure = userdata;
    const struct session *session = departure->session;
    bool can_go = !failure && session_is_live(session) && session->travel.is_parked &&
                  json_array_size(departure->tried) < HOSTS_TRIED_MAX;
    const struct member *host = can_go ? choose_host(session, departure->tried) : NULL;
    if (!host) {
        departure->failure = failure ? *failure : departure->failure;
        stay(departure);
        return;
    }
    AUTO_JSON json_t *question =
        json_pack("{s:s, s:O*, s:b}", "id", session->id, "revision",
                  json_object_get(ownership_of(session->id), "revision"), "must_fit",
                  !switch_is_on(SWITCH_DRAIN) || session_is_shelved(session));
    json_array_append_new(departure->tried, json_string(host->name));
    peer_ask(host, "take", question, TAKING_PATIENCE, on_answered, departure);
}

static void park(struct errand *errand) {
    session_park(errand->session, offer, CONTAINER_OF(errand, struct departure, errand));
}

static void on_stored(void *userdata, const struct failure *failure) {
    struct departure *departure = userdata;
    fail(&departure->failure, -EAGAIN, "%s", failure ? failure->text : "no other host takes it");
    errand_queue(&departure->errand, departure->session, park);
}

static void leave(struct session *session) {
    struct failure unused;
    if (session->travel.is_leaving || monotonic_now() < session->travel.rests_until ||
        (session->sandbox && !sandbox_can_capture(session->sandbox)) ||
        membership_check(&unused) < 0 || !choose_host(session, NULL))
        return;
    struct departure *departure = NEW(struct departure);
    *departure = (struct departure){.session = session_ref(session),
                                    .was_awake = session->state != SESSION_PAUSED,
                                    .tried = json_array()};
    session->travel.is_leaving = true;
    count++;
    session_shelve(session, "drain", on_stored, departure);
}

void session_leave_if_crowded(struct session *session) {
    const struct resources needs = session_needs(session);
    struct failure unused;
    if (session->state == SESSION_PAUSED && list_is_empty(&session->errands) &&
        (switch_is_on(SWITCH_DRAIN) ||
         (!session->sandbox && admission_check_host(session->tenant, &needs, &unused) < 0)))
        leave(session);
}

void departures_review(void) {
    drain_began = switch_is_on(SWITCH_DRAIN) ? drain_began ?: monotonic_now() : 0;
    if (!drain_began || admission_is_stopped())
        return;
    bool is_patient = monotonic_now() - drain_began < REQUEST_PATIENCE;
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        if (count < AT_ONCE && !session->birth.link.next &&
            !(is_patient && session->requests_open > 0))
            leave(session);
}
