#include "core/session/history.h"

#include <stdlib.h>

#include "lib/allocate.h"

#define READING_PERIOD (5 * SECOND)

static const struct usage_reading *latest(const struct usage_history *history) {
    return history->taken ? &history->ring[(history->taken - 1) % READINGS_MAX] : NULL;
}

struct usage_reading usage_history_read(const struct usage_history *history,
                                        const struct usage *usage) {
    const struct usage_reading *last = latest(history);
    struct usage_reading now = {wall_now(), usage->cpu_time, usage->memory_bytes,
                                usage->disk_bytes};
    /* Too short a time says little. A resumed session counts from zero again. */
    if (last && now.time < last->time + SECOND / 2)
        now.cpus = last->cpus;
    else if (last && now.cpu_time > last->cpu_time)
        now.cpus = (float)(now.cpu_time - last->cpu_time) / (float)(now.time - last->time);
    return now;
}

void usage_history_note(struct usage_history *history, const struct usage *usage) {
    if (latest(history) && wall_now() - latest(history)->time < READING_PERIOD)
        return;
    struct usage_reading now = usage_history_read(history, usage);
    history->ring = history->ring ?: allocate(READINGS_MAX * sizeof *history->ring);
    history->ring[history->taken++ % READINGS_MAX] = now;
}

const struct usage_reading *usage_history_at(const struct usage_history *history, size_t index) {
    size_t place = history->taken - MIN(history->taken, READINGS_MAX) + index;
    return place < history->taken ? &history->ring[place % READINGS_MAX] : NULL;
}

void usage_history_free(struct usage_history *history) {
    free(history->ring);
    *history = (struct usage_history){0};
}
