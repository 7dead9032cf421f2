#include "base/clock.h"

#include <time.h>

#include "base/macros.h"

#define LAST_SECOND_OF_9999 253402300799

static uint64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

uint64_t monotonic_now(void) {
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t wall_now(void) {
    return read_clock(CLOCK_REALTIME);
}

struct timestamp format_time(uint64_t wall_time) {
    time_t seconds = (time_t)MIN(wall_time / SECOND, LAST_SECOND_OF_9999);
    struct tm parts;
    struct timestamp stamp;
    strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &parts));
    return stamp;
}
