/* Measuring every live session that has a sandbox, on a thread of its own. */
#pragma once

#include "core/session/session.h"

struct sample {
    struct session *session;
    struct probe probe;
};

struct samples {
    struct sample *items;
    size_t count;
};

int usage_sampler_start(struct failure *failure);
/* Gives those that still have the sandbox that was measured. Their activity is up to date. */
WAITS struct samples samples_take(void);
void samples_free(struct samples *samples);
#define AUTO_SAMPLES __attribute__((cleanup(samples_free)))
