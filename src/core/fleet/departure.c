#include "core/fleet/departure.h"

#include "core/db/switches.h"
#include "core/fleet/membership.h"
#include "core/fleet/ownership.h"
#include "core/fleet/parking.h"
#include "core/fleet/peers.h"
#include "core/sandbox/lifecycle.h"
#include "core/session/admission.h"
#include "core/session/operation.h"
#include "core/session/pause.h"
#include "core/session/resume.h"
#include "lib/log.h"

#define AT_ONCE 4
#define HOSTS_TRIED_MAX 3
#define TAKING_PATIENCE (30 * SECOND)
#define REST_AFTER_FAILURE (20 * SECOND)
/* For this long, a drain passes over sessions that have a request open. */
#define REQUEST_PATIENCE MINUTE

static size_t count;
static uint64_t drain_began;
static struct timer timer;

static const struct member *choose_host(const struct session *session, const json_t *tried) {
    AUTO_JSON json_t *host_class = session_host_class(session),
                     *spared = json_pack("[s]", membership_name());
    json_array_extend(spared, (json_t *)tried);
    return member_choose(host_class, spared);
}

/* Whatever the host answers, only etcd can say whose the session is afterwards. */
WAITS static void offer(struct session *session, const struct member *host,
                        struct failure *failure) {
    AUTO_JSON json_t *question =
        json_pack("{s:s, s:O*, s:b}", "id", session->id, "revision",
                  json_object_get(ownership_of(session->id), "revision"), "must_fit",
                  !switch_is_on(SWITCH_DRAIN) || session_is_evicted(session));
    AWAIT(NULL, failure, peer_ask, host, PEER_TAKE, question, TAKING_PATIENCE);
    json_decref(ownership_read_record(session->id, IGNORED));
    session_heed_ownership(session);
}

/* A session that another host takes has ended here, which cancels this. */
WAITS static void hand_over(struct session *session, struct failure *failure) {
    AUTO_JSON json_t *tried = json_array();
    if (session_publish(session, failure) < 0)
        return;
    for (const struct member *host; session->residence == RESIDES_PARKED && !task_is_cancelled() &&
                                    json_array_size(tried) < HOSTS_TRIED_MAX &&
                                    (host = choose_host(session, tried));) {
        json_array_append_new(tried, json_string(host->name));
        offer(session, host, failure);
    }
}

static void review_soon(struct timer *unused) {
    departures_review();
}

WAITS static void depart(void *userdata) {
    AUTO_SESSION struct session *session = session_ref(userdata);
    struct operation operation;
    struct failure failure;
    bool was_awake = !session_is_paused(session);
    session->migration.is_leaving = true;
    count++;

    if (session_evict(session, "drain", &failure) == 0)
        fail(&failure, -EAGAIN, "no other host takes it");
    if (operation_begin(&operation, session, OPERATION_MIGRATE, &failure) == 0)
        hand_over(session, &failure);
    if (!task_is_cancelled())
        log_warning("session %s stays on this host: %s", session->id, failure.text);
    if (was_awake && session_is_evicted(session))
        session_resume_held(session, ACTOR_SYSTEM, IGNORED);

    session->migration.is_leaving = false;
    session->migration.rests_until = monotonic_now() + REST_AFTER_FAILURE;
    operation_end(&operation);
    count--;
    timer_start(&timer, 0, review_soon);
}

static void leave(struct session *session) {
    if (!session->migration.is_leaving && monotonic_now() >= session->migration.rests_until &&
        (!session->sandbox || sandbox_can_capture(session->sandbox)) &&
        membership_check(IGNORED) == 0 && choose_host(session, NULL))
        task_start(depart, session);
}

void session_leave_if_crowded(struct session *session) {
    const struct resources needs = session_needs(session);
    if (session_is_paused(session) && !session->operation &&
        (switch_is_on(SWITCH_DRAIN) ||
         (!session->sandbox && admission_check_host(session->tenant, &needs, IGNORED) < 0)))
        leave(session);
}

static bool is_being_created(const struct session *session) {
    return session->operation && session->operation->kind == OPERATION_CREATE;
}

void departures_review(void) {
    drain_began = switch_is_on(SWITCH_DRAIN) ? drain_began ?: monotonic_now() : 0;
    if (!drain_began || admission_is_stopped())
        return;
    bool is_patient = monotonic_now() - drain_began < REQUEST_PATIENCE;
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        if (count < AT_ONCE && !is_being_created(session) &&
            !(is_patient && session->requests_open > 0))
            leave(session);
}
