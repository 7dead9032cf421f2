#include "core/session/usage_sampler.h"

#include <stdlib.h>

#include "lib/allocate.h"

static struct workers *worker;

int usage_sampler_start(struct failure *failure) {
    int result = workers_start(1, &worker);
    return result < 0 ? fail_because(failure, result, "cannot start the monitor's thread") : 0;
}

static void submit(struct job *job, void (*run)(struct job *job), void (*done)(struct job *job)) {
    workers_submit(worker, job, run, done);
}

static int measure(void *userdata, struct failure *unused) {
    const struct samples *samples = userdata;
    for (size_t i = 0; i < samples->count; i++)
        probe_read(&samples->items[i].probe);
    return 0;
}

struct samples samples_take(void) {
    struct samples all = {allocate((sessions_live_count() + 1) * sizeof(struct sample))},
                   kept = all;
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        if (session->sandbox)
            all.items[all.count++] =
                (struct sample){session_ref(session), probe_for(session->sandbox, &session->usage)};
    task_offload(submit, measure, &all, IGNORED);

    for (const struct sample *sample = all.items; sample < all.items + all.count; sample++) {
        struct session *session = sample->session;
        if (!session_is_live(session) || !session->sandbox ||
            session->sandbox->slot != sample->probe.slot) {
            session_unref(session);
            continue;
        }
        activity_note(&session->activity, monotonic_now(), &sample->probe.usage,
                      session->operation != NULL);
        kept.items[kept.count++] = *sample;
    }
    return kept;
}

void samples_free(struct samples *samples) {
    while (samples->count > 0)
        session_unref(samples->items[--samples->count].session);
    free(samples->items);
}
