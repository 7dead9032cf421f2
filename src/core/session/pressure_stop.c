#include "core/session/pressure_stop.h"

#include <stdlib.h>

#include "core/session/quiesce.h"
#include "lib/allocate.h"
#include "lib/metrics.h"

struct hold {
    struct errand errand;
    struct link link;
    bool is_pending, is_released;
};

static struct link holds = LIST_INITIALIZER(holds);
static size_t count, pending;

static void on_going(void *userdata, const struct failure *failure) {
    struct hold *hold = userdata;
    errand_end(&hold->errand);
    free(hold);
}

static void release(struct hold *hold) {
    struct session *session = hold->errand.session;
    hold->is_released = true;
    if (hold->is_pending)
        return;
    list_remove(&hold->link);
    count--;
    session_stir(session, on_going, hold);
}

static void on_stopped(void *userdata, const struct failure *failure) {
    struct hold *hold = userdata;
    hold->is_pending = false;
    pending--;
    if (hold->is_released)
        release(hold);
}

static void begin(struct errand *errand) {
    open_execs_stop_clock(&errand->session->open_execs, wall_now());
    sandbox_pause(errand->session->sandbox, on_stopped, CONTAINER_OF(errand, struct hold, errand));
}

void hold_begin(struct session *session) {
    if (!session_is_live(session) || session->state == SESSION_PAUSED ||
        !list_is_empty(&session->errands))
        return;
    struct hold *hold = NEW(struct hold);
    hold->is_pending = true;
    list_append(&holds, &hold->link);
    count++;
    session->activity.held_at = monotonic_now();
    pending++;
    metric_add(METRIC_PRESSURE_STEPS, 1, "step=\"%s\"", "held");
    errand_queue(&hold->errand, session, begin);
}

static struct hold *hold_of(const struct session *session) {
    struct errand *errand = LIST_FIRST(&session->errands, struct errand, link);
    struct hold *hold =
        errand && errand->begin == begin ? CONTAINER_OF(errand, struct hold, errand) : NULL;
    return hold && !hold->is_released ? hold : NULL;
}

bool session_is_held(const struct session *session) {
    return hold_of(session) != NULL;
}

void hold_release(struct session *session) {
    release(hold_of(session));
}

void holds_release_all(void) {
    LIST_FOR_EACH (struct hold, hold, &holds, link)
        release(hold);
}

size_t holds_count(void) {
    return count;
}

bool holds_are_pending(void) {
    return pending > 0;
}
