#include "core/session/pressure.h"

#include <sys/sysinfo.h>

#include "core/sandbox/lifecycle.h"
#include "core/session/admission.h"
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
/* One that was stopped counts as a writer for this long, also while it runs again. */
#define WRITER_FOR MINUTE
#define STORING_MAX 4
#define DEFIANT_GROWTHS 3

static bool is_idle(const struct session *session) {
    return session_is_paused(session) ||
           (session->requests_open == 0 && !session->operation &&
            monotonic_now() >= MAX(session->activity.busy_at, session->last_request) + IDLE_AFTER);
}

static bool is_idle_and_storable(const struct session *session) {
    return is_idle(session) && eviction_is_possible(session) && !session->operation;
}

static bool is_stopped_and_storable(const struct session *session) {
    return pressure_stop_holds(session) && eviction_is_possible(session);
}

static bool is_stopped_in_memory(const struct session *session) {
    return pressure_stop_holds(session) || eviction_has_stranded(session);
}

static bool is_writer(const struct session *session) {
    uint64_t stopped_at = session->activity.stopped_at;
    return is_stopped_in_memory(session) ||
           (stopped_at && monotonic_now() < stopped_at + WRITER_FOR);
}

static bool is_growing(const struct session *session) {
    return session->activity.grew_at + GROWING_FOR > monotonic_now();
}

/* Its VMM ignores the stop, or its guest drags out a pause or some other operation. */
static bool defies_stops(const struct session *session) {
    return is_growing(session) && session->activity.growths_in_operation >= DEFIANT_GROWTHS;
}

static struct session *largest(const struct samples *samples,
                               bool (*fits)(const struct session *)) {
    struct session *found = NULL;
    for (size_t i = 0; i < samples->count; i++) {
        struct session *session = samples->items[i].session;
        if (session_is_live(session) && fits(session) &&
            (!found || session->activity.memory_bytes > found->activity.memory_bytes))
            found = session;
    }
    return found;
}

static bool end_largest(const struct samples *samples, bool (*fits)(const struct session *)) {
    struct session *session = largest(samples, fits);
    if (session) {
        metric_add(METRIC_PRESSURE_STEPS, 1, "step=\"%s\"", "ended");
        session_end_for_quota(session, "the host's memory is nearly full");
    }
    return session != NULL;
}

static void evict_idle(const struct samples *samples, int64_t shortfall) {
    for (struct session *session; shortfall > (int64_t)eviction_bytes_under_way() &&
                                  evictions_under_way() < STORING_MAX &&
                                  (session = largest(samples, is_idle_and_storable));)
        eviction_begin(session, false);
}

/* Nothing is on its way to the store, and no idle session is left. */
static void make_room_among_busy(const struct samples *samples, bool is_critical) {
    struct session *session = largest(samples, is_stopped_and_storable);
    if (session) {
        eviction_begin(session, true);
        pressure_stop_end(session);
    } else if (is_critical && largest(samples, is_stopped_in_memory)) {
        end_largest(samples, is_writer);
    } else {
        pressure_stops_end_all();
    }
}

WAITS static void relieve(void) {
    AUTO_SAMPLES struct samples taken = samples_take();
    const struct samples *samples = &taken;
    const struct headroom room = admission_headroom();
    const int64_t shortfall = headroom_shortfall(&room);
    bool is_critical = room.spare < room.total / CRITICAL_PART;
    /* Memory is given back only once an ended session has been cleaned up. */
    bool is_settled = sandboxes_cleanup_lag() == 0;

    if (room.spare < room.total / DESPERATE_PART && is_settled)
        is_settled = !end_largest(samples, defies_stops);
    for (size_t i = 0; i < samples->count && is_critical; i++)
        if (is_growing(samples->items[i].session))
            pressure_stop_begin(samples->items[i].session);
    evict_idle(samples, shortfall + (int64_t)eviction_bytes_wanted());

    if (shortfall <= 0)
        pressure_stops_end_all();
    else if (evictions_under_way() == 0 && is_settled && !pressure_stops_are_pending())
        make_room_among_busy(samples, is_critical);
}

static uint64_t time_to_next_look(const struct headroom *room) {
    static int cpus;
    cpus = cpus ?: get_nprocs();
    int64_t bytes = room->spare - room->total / CRITICAL_PART;
    double period = (double)bytes * SECOND / (double)(cpus * FILL_BYTES_PER_S);
    return (uint64_t)MIN(MAX(period, PERIOD_MIN), PERIOD_MAX);
}

WAITS static void watch(void *unused) {
    for (bool was_short = false;;) {
        struct headroom room = admission_headroom();
        bool is_short = headroom_shortfall(&room) > 0;
        if (is_short != was_short) {
            log_message(is_short ? LEVEL_WARNING : LEVEL_INFO, "memory is %s: %ld MiB are spare",
                        is_short ? "short" : "no longer short", room.spare / (int64_t)MIB);
            pools_review();
        }
        was_short = is_short;
        if (is_short || pressure_stops_count() > 0 || eviction_bytes_wanted() > 0) {
            relieve();
            room = admission_headroom();
        }
        eviction_resume_next(&room);
        task_sleep(time_to_next_look(&room), IGNORED);
    }
}

void pressure_start(void) {
    task_start(watch, NULL);
}
