/* One measuring of every live session that has a sandbox, on a thread of its own. */
#pragma once

#include "core/sandbox/usage.h"
#include "lib/workers.h"

struct session;

struct sample {
    struct session *session;
    struct probe probe;
};

struct census {
    struct job job;
    struct sample *samples;
    size_t count;
    void (*done)(struct census *census);
};

int census_start(struct failure *failure);
/* For the length of the call, `done` gets those that still have the sandbox that was measured.
 * Their activity is up to date by then. */
void census_take(struct census *census, void (*done)(struct census *census));
