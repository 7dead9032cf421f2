#include "core/session/usage_sampler.h"

#include <stdlib.h>

#include "core/session/session.h"
#include "lib/allocate.h"

static struct workers *worker;

int census_start(struct failure *failure) {
    int result = workers_start(1, &worker);
    return result < 0 ? fail_because(failure, result, "cannot start the monitor's thread") : 0;
}

static void measure(struct job *job) {
    const struct census *census = CONTAINER_OF(job, struct census, job);
    for (size_t i = 0; i < census->count; i++)
        probe_read(&census->samples[i].probe);
}

static void on_measured(struct job *job) {
    struct census *census = CONTAINER_OF(job, struct census, job);
    size_t taken = census->count;
    census->count = 0;
    for (struct sample *sample = census->samples; sample < census->samples + taken; sample++) {
        struct session *session = sample->session;
        if (!session_is_live(session) || !session->sandbox ||
            session->sandbox->slot != sample->probe.slot) {
            session_unref(session);
            continue;
        }
        activity_note(&session->activity, monotonic_now(), &sample->probe.usage,
                      !list_is_empty(&session->errands));
        census->samples[census->count++] = *sample;
    }
    census->done(census);
    while (census->count > 0)
        session_unref(census->samples[--census->count].session);
    free(census->samples);
}

void census_take(struct census *census, void (*done)(struct census *census)) {
    *census = (struct census){
        .samples = allocate((sessions_live_count() + 1) * sizeof *census->samples), .done = done};
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        if (session->sandbox)
            census->samples[census->count++] =
                (struct sample){session_ref(session), probe_for(session->sandbox, &session->usage)};
    workers_submit(worker, &census->job, measure, on_measured);
}
