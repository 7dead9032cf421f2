#include "core/fleet/review.h"

#include "core/fleet/arrival.h"
#include "core/fleet/catalog.h"
#include "core/fleet/membership.h"
#include "core/fleet/ownership.h"
#include "core/fleet/parking.h"
#include "core/session/admission.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/members.h"
#include "lib/fleet/mirror.h"
#include "lib/log.h"
#include "lib/text.h"

#define AT_ONCE 16
/* As long as an ended session is remembered. */
#define RETENTION (7 * DAY)

struct mending {
    struct errand errand;
    char *id;
};

static json_t *busy; /* ids, as keys */
static struct timer timer;

static void review_soon(struct timer *unused) {
    ownerships_review();
}

static struct mending *begin(const char *id) {
    struct mending *mending = NEW(struct mending);
    mending->id = copy_string(id);
    json_object_set_new(busy, id, json_true());
    return mending;
}

static void finish(void *userdata, const struct failure *failure) {
    AUTO_FREE struct mending *mending = userdata;
    if (mending->errand.session)
        errand_end(&mending->errand);
    json_object_del(busy, mending->id);
    free(mending->id);
    if (!failure && json_object_size(busy) == 0)
        timer_start(&timer, 0, review_soon);
}

static bool may_begin(const char *id) {
    return json_object_size(busy) < AT_ONCE && !json_object_get(busy, id);
}

static void park(struct errand *errand) {
    session_park(errand->session, finish, CONTAINER_OF(errand, struct mending, errand));
}

static void review_session(struct session *session) {
    session_heed_ownership(session);
    if (session_is_live(session) && list_is_empty(&session->errands) &&
        !session_ownership_is_right(session) && may_begin(session->id))
        errand_queue(&begin(session->id)->errand, session, park);
}

static void bury(struct mending *mending, enum end_reason reason) {
    ownership_bury(mending->id, end_reason_names[reason], finish, mending);
}

static void on_taken(void *mending, const struct failure *failure) {
    if (failure && failure->error == -ENOENT)
        bury(mending, END_DELETED);
    else
        finish(mending, failure);
}

static void take(struct mending *mending) {
    session_take(mending->id, json_get_integer(ownership_of(mending->id), "revision"), false,
                 on_taken, mending);
}

/* Of an ownership that names this host, which has no such live session. */
static void on_found(void *userdata, struct session *ended, const struct failure *failure) {
    struct mending *mending = userdata;
    const json_t *ownership = ownership_of(mending->id);
    if (failure || !ownership || ownership_is_elsewhere(mending->id) ||
        session_lives(mending->id) || session_is_arriving(mending->id))
        finish(mending, failure);
    else if (ended || !json_get_bool(ownership, "parked"))
        bury(mending, ended ? ended->reason : END_HOST_LOST);
    else
        take(mending);
}

/* Without an ownership, the host that an id names answers for it. */
static bool can_go(const char *id, const json_t *ownership, bool is_ours) {
    const char *rest = after_prefix(id, membership_name());
    return (is_ours && rest && rest == strrchr(id, '-')) ||
           (cautious_now() > json_get_integer(ownership, "ended_us") + RETENTION &&
            membership_is_in_charge(id, NULL));
}

static void review_orphan(const char *id, const json_t *ownership) {
    bool is_parked = json_get_bool(ownership, "parked");
    json_t *host_class = json_object_get(ownership, "like");
    if (is_parked && member_in_charge(id, host_class)) {
        if (membership_is_in_charge(id, host_class))
            take(begin(id));
    } else if ((!is_parked ||
                cautious_now() > (uint64_t)json_get_integer(ownership, "expires_us")) &&
               membership_is_in_charge(id, NULL)) {
        bury(begin(id), is_parked ? END_TIMEOUT : END_HOST_LOST);
    }
}

static void review_ownership(const char *id, const json_t *ownership) {
    const char *host = json_get_string(ownership, "host");
    bool is_ours = equal(host, membership_name());
    if (!may_begin(id) || session_lives(id) || session_is_arriving(id))
        return;
    if (json_object_get(ownership, "ended")) {
        if (can_go(id, ownership, is_ours))
            ownership_swap(id, json_get_integer(ownership, "revision"), NULL, NULL, finish,
                           begin(id));
    } else if (is_ours) {
        session_find(id, on_found, begin(id));
    } else if (!member_find(host) || member_find(host)->state == MEMBER_LOST) {
        review_orphan(id, ownership);
    }
}

void ownerships_review(void) {
    struct failure unused;
    const char *id;
    json_t *ownership;
    busy = busy ?: json_object();
    if (membership_check(&unused) < 0 || !mirrors_are_loaded() || !catalog_is_followed() ||
        admission_is_stopped())
        return;
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        review_session(session);
    if (!ownerships_have_settled())
        return;
    json_object_foreach (ownerships_all(), id, ownership)
        review_ownership(id, ownership);
}
