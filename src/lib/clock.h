/* Times, in microseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MILLISECOND ((uint64_t)1000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

uint64_t monotonic_now(void);
uint64_t wall_now(void);
/* For deleting by age. It follows the wall clock, but from its first call it goes no more than
 * twice as fast as time does, so a clock that is set far ahead by mistake costs no data. */
uint64_t cautious_now(void);

/* As a timeout for epoll, from a monotonic time; UINT64_MAX is never. */
int milliseconds_until(uint64_t time);

struct timestamp {
    char text[32];
};

/* RFC 3339, in UTC, to the second. Times past the year 9999 are clamped. */
struct timestamp format_time(uint64_t wall_time);
/* The same, to the microsecond. These sort as text. */
struct timestamp format_exact_time(uint64_t wall_time);

/* RFC 3339, with any offset; or a date alone, which means its start in UTC. A time before 1970
 * reads as zero. A space may stand for the T, or for the plus that a URL has lost. */
bool parse_time(const char *text, uint64_t *ret_wall_time);
