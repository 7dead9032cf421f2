/* Times, in microseconds. */
#pragma once

#include <stdint.h>

#define MILLISECOND ((uint64_t)1000)
#define SECOND (1000 * MILLISECOND)
#define HOUR (3600 * SECOND)
#define DAY (24 * HOUR)

uint64_t monotonic_now(void);
uint64_t wall_now(void);

struct timestamp {
    char text[32];
};

/* RFC 3339, in UTC, to the second. Times past the year 9999 are clamped. */
struct timestamp format_time(uint64_t wall_time);
