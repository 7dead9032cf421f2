#include "core/session/pressure.h"

#include <sys/sysinfo.h>

#include "core/session/eviction.h"
#include "core/session/pool.h"
#include "core/session/pressure_stop.h"
#include "core/session/usage_sampler.h"
#include "lib/log.h"
#include "lib/metrics.h"

/* Parts of the memory that is for sandboxes. Admission has closed by the time of the first. */
#define CRITICAL_PART 20
#define DESPERATE_PART 100
/* More than one CPU can fill. The memory is looked at again before all of them could use it up. */
#define FILL_BYTES_PER_S (4 * GIB)
#define PERIOD_MIN (10 * MILLISECOND)
#define PERIOD_MAX (2 * SECOND)
#define IDLE_AFTER (2 * SECOND)
/* Few programs write without a break. */
#define GROWING_FOR SECOND
/* One that was held counts as a writer for this long, also while it runs again. */
#define WRITER_FOR MINUTE
#define STORING_MAX 4
#define DEFIANT_GROWTHS 3

static struct timer timer;

static bool is_idle(const struct session *session) {
    return session->state == SESSION_PAUSED ||
           (session->requests_open == 0 && list_is_empty(&session->errands) &&
            monotonic_now() >= MAX(session->activity.busy_at, session->last_request) + IDLE_AFTER);
}

static bool is_idle_and_storable(const struct session *session) {
    return is_idle(session) && shelf_can_take(session) && list_is_empty(&session->errands);
}

static bool is_held_and_storable(const struct session *session) {
    return session_is_held(session) && shelf_can_take(session);
}

static bool is_stopped_in_memory(const struct session *session) {
    return session_is_held(session) || shelf_has_stranded(session);
}

static bool is_writer(const struct session *session) {
    uint64_t held_at = session->activity.held_at;
    return is_stopped_in_memory(session) || (held_at && monotonic_now() < held_at + WRITER_FOR);
}

static bool is_growing(const struct session *session) {
    return session->activity.grew_at + GROWING_FOR > monotonic_now();
}

/* Its VMM ignores the hold, or its guest drags out a pause or some other errand. */
static bool defies_holds(const struct session *session) {
    return is_growing(session) && session->activity.growths_in_errand >= DEFIANT_GROWTHS;
}

static struct session *largest(const struct census *census, bool (*fits)(const struct session *)) {
    struct session *found = NULL;
    for (size_t i = 0; i < census->count; i++) {
        struct session *session = census->samples[i].session;
        if (session_is_live(session) && fits(session) &&
            (!found || session->activity.memory_bytes > found->activity.memory_bytes))
            found = session;
    }
    return found;
}

static bool end_largest(const struct census *census, bool (*fits)(const struct session *)) {
    struct session *session = largest(census, fits);
    if (session) {
        metric_add(METRIC_PRESSURE_STEPS, 1, "step=\"%s\"", "ended");
        session_end_for_quota(session, "the host's memory is nearly full");
    }
    return session != NULL;
}

static void shelve_idle(const struct census *census, int64_t shortfall) {
    for (struct session *session; shortfall > (int64_t)shelf_bytes_on_their_way() &&
                                  shelf_storing_count() < STORING_MAX &&
                                  (session = largest(census, is_idle_and_storable));)
        shelf_put(session, false);
}

/* Nothing is on its way to the store, and no idle session is left. */
static void make_room_among_busy(const struct census *census, bool is_critical) {
    struct session *session = largest(census, is_held_and_storable);
    if (session) {
        shelf_put(session, true);
        hold_release(session);
    } else if (is_critical && largest(census, is_stopped_in_memory)) {
        end_largest(census, is_writer);
    } else {
        holds_release_all();
    }
}

static void watch(struct timer *unused);

static void watch_again(const struct headroom *room) {
    static int cpus;
    cpus = cpus ?: get_nprocs();
    int64_t bytes = room->spare - room->total / CRITICAL_PART;
    double period = (double)bytes * SECOND / (double)(cpus * FILL_BYTES_PER_S);
    timer_start(&timer, (uint64_t)MIN(MAX(period, PERIOD_MIN), PERIOD_MAX), watch);
}

static void relieve(struct census *census) {
    const struct headroom room = admission_headroom();
    const int64_t shortfall = headroom_shortfall(&room);
    bool is_critical = room.spare < room.total / CRITICAL_PART;
    /* Memory is given back only once an ended session has been cleaned up. */
    bool is_settled = sandboxes_cleanup_lag() == 0;

    if (room.spare < room.total / DESPERATE_PART && is_settled)
        is_settled = !end_largest(census, defies_holds);
    for (size_t i = 0; i < census->count && is_critical; i++)
        if (is_growing(census->samples[i].session))
            hold_begin(census->samples[i].session);
    shelve_idle(census, shortfall + (int64_t)shelf_bytes_wanted());

    if (shortfall <= 0)
        holds_release_all();
    else if (shelf_storing_count() == 0 && is_settled && !holds_are_pending())
        make_room_among_busy(census, is_critical);
    shelf_wake_next(&room);
    watch_again(&room);
}

static void watch(struct timer *unused) {
    static struct census census;
    static bool was_short;
    const struct headroom room = admission_headroom();
    bool is_short = headroom_shortfall(&room) > 0;
    if (is_short != was_short) {
        log_message(is_short ? LEVEL_WARNING : LEVEL_INFO, "memory is %s: %ld MiB are spare",
                    is_short ? "short" : "no longer short", room.spare / (int64_t)MIB);
        pools_review();
    }
    was_short = is_short;
    if (is_short || holds_count() > 0 || shelf_bytes_wanted() > 0) {
        census_take(&census, relieve);
        return;
    }
    shelf_wake_next(&room);
    watch_again(&room);
}

void pressure_start(void) {
    watch(&timer);
}
