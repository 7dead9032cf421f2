#include "core/session/pressure_stop.h"

#include "core/sandbox/lifecycle.h"
#include "core/session/open_execs.h"
#include "core/session/operation.h"
#include "core/session/quiesce.h"
#include "lib/metrics.h"

struct stop {
    struct operation operation;
    struct link link;
    struct future ended;
};

static struct link stops = LIST_INITIALIZER(stops);
static size_t count, pending;

WAITS static void run(void *userdata) {
    struct session *session = userdata;
    struct stop stop = {0};
    operation_begin(&stop.operation, session, OPERATION_PRESSURE_STOP, IGNORED);
    list_append(&stops, &stop.link);
    count++;
    session->activity.stopped_at = monotonic_now();
    metric_add(METRIC_PRESSURE_STEPS, 1, "step=\"%s\"", "held");

    pending++;
    open_execs_stop_clock(&session->open_execs, wall_now());
    sandbox_pause(session->sandbox, IGNORED);
    pending--;
    future_await(&stop.ended, NULL, IGNORED);
    count--;
    session_unquiesce(session, IGNORED);
    operation_end(&stop.operation);
}

void pressure_stop_begin(struct session *session) {
    if (session_is_live(session) && !session_is_paused(session) && !session->operation)
        task_start(run, session);
}

static struct stop *stop_of(const struct session *session) {
    return CONTAINER_OF(session->operation, struct stop, operation);
}

bool pressure_stop_holds(const struct session *session) {
    return session->operation && session->operation->kind == OPERATION_PRESSURE_STOP &&
           !stop_of(session)->ended.is_set;
}

void pressure_stop_end(struct session *session) {
    list_remove(&stop_of(session)->link);
    future_set(&stop_of(session)->ended, NULL);
}

void pressure_stops_end_all(void) {
    LIST_FOR_EACH (struct stop, stop, &stops, link)
        pressure_stop_end(stop->operation.session);
}

size_t pressure_stops_count(void) {
    return count;
}

bool pressure_stops_are_pending(void) {
    return pending > 0;
}
