/* What a session has used lately, for charts. It is in memory alone. */
#pragma once

#include "core/sandbox/usage.h"

#define READINGS_MAX 60

struct usage_reading {
    uint64_t time; /* wall clock */
    uint64_t cpu_time, memory_bytes, disk_bytes;
    float cpus; /* in use since the reading before */
};

/* A zeroed one is empty. */
struct usage_history {
    struct usage_reading *ring;
    size_t taken;
};

/* Keeps one measure in each five seconds. */
void usage_history_note(struct usage_history *history, const struct usage *usage);
/* The reading that a measure would be, now. */
struct usage_reading usage_history_read(const struct usage_history *history,
                                        const struct usage *usage);
/* Oldest first; NULL past the end. */
const struct usage_reading *usage_history_at(const struct usage_history *history, size_t index);
void usage_history_free(struct usage_history *history);
