#include "core/session/eviction.h"

#include "core/session/pause.h"
#include "core/session/resume.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/metrics.h"

#define REST_AFTER_FAILURE MINUTE

struct place {
    struct link link;
    struct session *session;
    uint64_t bytes;
    bool was_busy, must_wake;
};

/* The first are woken before any of the second. */
static struct link busy = LIST_INITIALIZER(busy), others = LIST_INITIALIZER(others);
static size_t storing_count;
static uint64_t storing_bytes, rest_until;
static bool is_waking;

static void free_place(struct place *place) {
    session_unref(place->session);
    free(place);
}

bool shelf_can_take(const struct session *session) {
    return sandbox_can_capture(session->sandbox) && monotonic_now() >= session->unstorable_until;
}

static void on_stored(void *userdata, const struct failure *failure) {
    struct place *place = userdata;
    struct session *session = place->session;
    storing_count--;
    storing_bytes -= place->bytes;
    session->unstorable_until = failure ? monotonic_now() + REST_AFTER_FAILURE : 0;
    if (failure && session_is_live(session))
        log_warning("memory is short, but %s cannot be stored: %s", session->id, failure->text);
    if (!failure)
        metric_add(METRIC_PRESSURE_STEPS, 1, "step=\"%s\"", "stored");
    if (place->must_wake)
        list_append(place->was_busy ? &busy : &others, &place->link);
    else
        free_place(place);
}

void shelf_put(struct session *session, bool was_busy) {
    struct place *place = NEW(struct place);
    *place = (struct place){
        .session = session_ref(session),
        .bytes = session->activity.memory_bytes,
        .was_busy = was_busy,
        .must_wake =
            was_busy || (session->state != SESSION_PAUSED && session->open_execs.count > 0),
    };
    storing_count++;
    storing_bytes += place->bytes;
    session->unstorable_until = UINT64_MAX;
    session_shelve(session, "memory", on_stored, place);
}

bool shelf_has_stranded(const struct session *session) {
    LIST_FOR_EACH (struct place, place, &busy, link)
        if (place->session == session)
            return session_is_shelved(session);
    return false;
}

size_t shelf_storing_count(void) {
    return storing_count;
}

uint64_t shelf_bytes_on_their_way(void) {
    return storing_bytes;
}

/* Some have since been woken, paused for good, or ended. */
static struct place *first_in(struct link *queue) {
    LIST_FOR_EACH (struct place, place, queue, link) {
        if (session_is_shelved(place->session))
            return place;
        list_remove(&place->link);
        free_place(place);
    }
    return NULL;
}

static uint64_t needs_of(const struct place *place) {
    return place && !place->session->sandbox ? place->bytes : 0;
}

uint64_t shelf_bytes_wanted(void) {
    return needs_of(first_in(&busy));
}

/* After a failure, such as by its tenant's quota, the others get their turns first. */
static void on_woken(void *userdata, const struct failure *failure) {
    struct place *place = userdata;
    is_waking = false;
    rest_until = failure ? monotonic_now() + SECOND : 0;
    list_append(place->was_busy ? &busy : &others, &place->link);
    if (!failure)
        place->session->activity.busy_at = monotonic_now();
}

/* One that was idle would be the next to go again, so it waits for twice the room. */
void shelf_wake_next(const struct headroom *room) {
    struct place *place = first_in(&busy) ?: first_in(&others);
    if (!place || is_waking || storing_count > 0 || monotonic_now() < rest_until)
        return;
    int64_t margin = room->total / SHORT_PART * (place->was_busy ? 1 : 2);
    if (room->spare < MIN(margin + (int64_t)needs_of(place), room->total - margin))
        return;
    is_waking = true;
    list_remove(&place->link);
    session_resume(place->session, ACTOR_SYSTEM, on_woken, place);
}
