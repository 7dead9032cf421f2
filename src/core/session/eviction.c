#include "core/session/eviction.h"

#include <stdlib.h>

#include "core/sandbox/lifecycle.h"
#include "core/session/pause.h"
#include "core/session/resume.h"
#include "lib/allocate.h"
#include "lib/log.h"
#include "lib/metrics.h"

#define REST_AFTER_FAILURE MINUTE

struct evicted {
    struct link link;
    struct session *session;
    uint64_t bytes;
    bool was_busy;
};

/* The first are resumed before any of the second. */
static struct link busy = LIST_INITIALIZER(busy), others = LIST_INITIALIZER(others);
static size_t storing_count;
static uint64_t storing_bytes, rest_until;
static bool is_resuming;

static void drop(struct evicted *evicted) {
    list_remove(&evicted->link);
    session_unref(evicted->session);
    free(evicted);
}

static void enqueue(struct evicted *evicted) {
    list_append(evicted->was_busy ? &busy : &others, &evicted->link);
}

bool eviction_is_possible(const struct session *session) {
    return sandbox_can_capture(session->sandbox) && monotonic_now() >= session->unstorable_until;
}

WAITS static void evict(void *userdata) {
    struct evicted *evicted = userdata;
    struct session *session = evicted->session;
    struct failure failure;
    bool has_work =
        evicted->was_busy || (!session_is_paused(session) && session->open_execs.count > 0);
    storing_count++;
    storing_bytes += evicted->bytes;
    session->unstorable_until = UINT64_MAX;
    int result = session_evict(session, "memory", &failure);
    storing_count--;
    storing_bytes -= evicted->bytes;
    session->unstorable_until = result < 0 ? monotonic_now() + REST_AFTER_FAILURE : 0;
    if (result == 0)
        metric_add(METRIC_PRESSURE_STEPS, 1, "step=\"%s\"", "stored");
    else if (session_is_live(session))
        log_warning("memory is short, but %s cannot be stored: %s", session->id, failure.text);
    (has_work ? enqueue : drop)(evicted);
}

void eviction_begin(struct session *session, bool was_busy) {
    struct evicted *evicted = NEW(struct evicted);
    *evicted = (struct evicted){.session = session_ref(session),
                                .bytes = session->activity.memory_bytes,
                                .was_busy = was_busy};
    task_start(evict, evicted);
}

bool eviction_has_stranded(const struct session *session) {
    LIST_FOR_EACH (struct evicted, evicted, &busy, link)
        if (evicted->session == session)
            return session_is_evicted(session);
    return false;
}

size_t evictions_under_way(void) {
    return storing_count;
}

uint64_t eviction_bytes_under_way(void) {
    return storing_bytes;
}

/* Some have since been resumed, paused for good, or ended. */
static struct evicted *first_in(struct link *queue) {
    LIST_FOR_EACH (struct evicted, evicted, queue, link) {
        if (session_is_evicted(evicted->session))
            return evicted;
        drop(evicted);
    }
    return NULL;
}

static uint64_t needs_of(const struct evicted *evicted) {
    return evicted && !evicted->session->sandbox ? evicted->bytes : 0;
}

uint64_t eviction_bytes_wanted(void) {
    return needs_of(first_in(&busy));
}

/* After a failure, such as by its tenant's quota, the others get their turns first. */
WAITS static void resume(void *userdata) {
    struct evicted *evicted = userdata;
    is_resuming = true;
    list_remove(&evicted->link);
    int result = session_resume(evicted->session, ACTOR_SYSTEM, IGNORED);
    is_resuming = false;
    rest_until = result < 0 ? monotonic_now() + SECOND : 0;
    if (result == 0)
        evicted->session->activity.busy_at = monotonic_now();
    enqueue(evicted);
}

/* One that was idle would be the next to go again, so it waits for twice the room. */
void eviction_resume_next(const struct headroom *room) {
    struct evicted *evicted = first_in(&busy) ?: first_in(&others);
    if (!evicted || is_resuming || storing_count > 0 || monotonic_now() < rest_until)
        return;
    int64_t margin = room->total / SHORT_PART * (evicted->was_busy ? 1 : 2);
    if (room->spare >= MIN(margin + (int64_t)needs_of(evicted), room->total - margin))
        task_start(resume, evicted);
}
