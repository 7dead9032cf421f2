/* Whether a session is busy or growing, from one measure of its sandbox after another. */
#pragma once

#include "core/sandbox/usage.h"

struct activity {
    uint64_t sampled_at, cpu_time, memory_bytes;
    uint64_t busy_at; /* when a measure last found it using CPU time or growing */
    uint64_t grew_at;
    uint64_t stopped_at; /* when it was last stopped for growing; or zero */
    /* The least it has had since then. Growth counts from here, so that a trickle adds up. */
    uint64_t low_bytes;
    unsigned
        growths_in_operation; /* measures that found it growing since it last had no operation */
};

void activity_note(struct activity *activity, uint64_t now, const struct usage *usage,
                   bool has_operation);
