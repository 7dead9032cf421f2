#include "core/fleet/review.h"

#include "core/fleet/catalog.h"
#include "core/fleet/membership.h"
#include "core/fleet/ownership.h"
#include "core/fleet/parking.h"
#include "core/fleet/takeover.h"
#include "core/session/admission.h"
#include "core/session/operation.h"
#include "core/session/records.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/fleet/members.h"
#include "lib/fleet/mirror.h"
#include "lib/text.h"

#define AT_ONCE 16
/* As long as an ended session is remembered. */
#define RETENTION (7 * DAY)

struct repair {
    const char *id;
    int (*run)(const char *id, struct failure *failure);
};

static json_t *busy; /* ids, as keys */
static struct timer timer;

static void review_soon(struct timer *unused) {
    ownerships_review();
}

/* One that succeeds may have cleared the way for the next. */
WAITS static void run_repair(void *userdata) {
    struct repair repair = *(struct repair *)userdata;
    AUTO_FREE char *id = copy_string(repair.id);
    json_object_set_new(busy, id, json_true());
    int result = repair.run(id, IGNORED);
    json_object_del(busy, id);
    if (result == 0 && json_object_size(busy) == 0)
        timer_start(&timer, 0, review_soon);
}

static void start_repair(const char *id, int (*run)(const char *id, struct failure *failure)) {
    if (json_object_size(busy) < AT_ONCE && !json_object_get(busy, id))
        task_start(run_repair, &(struct repair){id, run});
}

WAITS static int publish(const char *id, struct failure *failure) {
    AUTO_OPERATION struct operation operation;
    return operation_begin(&operation, session_in_memory(id), OPERATION_MIGRATE, failure)
               ?: session_publish(operation.session, failure);
}

static void review_session(struct session *session) {
    session_heed_ownership(session);
    if (session_is_live(session) && !session->operation && !session_ownership_is_right(session))
        start_repair(session->id, publish);
}

WAITS static int take(const char *id, struct failure *failure) {
    int result = session_take(id, json_get_integer(ownership_of(id), "revision"), false, failure);
    return result == -ENOENT ? ownership_mark_ended(id, end_reason_names[END_DELETED], failure)
                             : result;
}

/* Its record names this host, which has no such live session. */
WAITS static int account_for_own(const char *id, struct failure *failure) {
    AUTO_JSON json_t *rows = NULL;
    if (AWAIT(&rows, failure, record_find_ended, id) < 0)
        return failure->error;
    const json_t *ownership = ownership_of(id);
    const char *reason = json_get_string(json_array_get(rows, 0), "reason");
    if (!ownership || ownership_is_elsewhere(id) || session_in_memory(id) ||
        session_is_arriving(id))
        return 0;
    return reason || !json_get_bool(ownership, "parked")
               ? ownership_mark_ended(id, reason ?: end_reason_names[END_HOST_LOST], failure)
               : take(id, failure);
}

WAITS static int give_up(const char *id, struct failure *failure) {
    bool is_parked = json_get_bool(ownership_of(id), "parked");
    return ownership_mark_ended(id, end_reason_names[is_parked ? END_TIMEOUT : END_HOST_LOST],
                                failure);
}

WAITS static int remove_record(const char *id, struct failure *failure) {
    return ownership_swap(id, json_get_integer(ownership_of(id), "revision"), NULL, NULL, failure);
}

/* Without a record, the host that an id names answers for it. */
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
            start_repair(id, take);
    } else if ((!is_parked ||
                cautious_now() > (uint64_t)json_get_integer(ownership, "expires_us")) &&
               membership_is_in_charge(id, NULL)) {
        start_repair(id, give_up);
    }
}

static void review_ownership(const char *id, const json_t *ownership) {
    const char *host = json_get_string(ownership, "host");
    bool is_ours = equal(host, membership_name());
    if (session_in_memory(id) || session_is_arriving(id))
        return;
    if (json_object_get(ownership, "ended")) {
        if (can_go(id, ownership, is_ours))
            start_repair(id, remove_record);
    } else if (is_ours) {
        start_repair(id, account_for_own);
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
