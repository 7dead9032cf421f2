/* One measuring of every live session that has a sandbox, on a thread of its own. */
#pragma once

#include "base/workers.h"
#include "isolation/usage.h"

struct session;

/* What the latest census found of a session. */
struct activity {
    uint64_t sampled_at, cpu_time, memory_bytes;
    uint64_t busy_at; /* when one last found it using CPU time or growing */
    uint64_t grew_at;
    unsigned growths_in_errand; /* censuses that found it growing since it last had no errand */
};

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
