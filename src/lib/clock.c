#include "lib/clock.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "lib/macros.h"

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

uint64_t cautious_now(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t lead; /* of this clock over the time since the boot */
    static uint64_t last;
    pthread_mutex_lock(&lock);
    uint64_t uptime = read_clock(CLOCK_BOOTTIME), wall = wall_now();
    uint64_t wanted = MAX(wall, uptime) - uptime;
    lead = last ? MAX(lead, MIN(wanted, lead + (uptime - last))) : wanted;
    last = uptime;
    uint64_t now = MIN(wall, uptime + lead);
    pthread_mutex_unlock(&lock);
    return now;
}

int milliseconds_until(uint64_t time) {
    uint64_t now = monotonic_now();
    if (time == UINT64_MAX)
        return -1;
    return time <= now ? 0 : (int)MIN(DIVIDE_UP(time - now, MILLISECOND), INT32_MAX);
}

struct timestamp format_time(uint64_t wall_time) {
    time_t seconds = (time_t)MIN(wall_time / SECOND, LAST_SECOND_OF_9999);
    struct tm parts;
    struct timestamp stamp;
    strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &parts));
    return stamp;
}

struct timestamp format_exact_time(uint64_t wall_time) {
    struct timestamp stamp = format_time(wall_time);
    char *zone = strchr(stamp.text, 'Z');
    snprintf(zone, sizeof ".000000Z", ".%06luZ", wall_time % SECOND);
    return stamp;
}

/* Returns what follows it, or NULL. */
static const char *parse_time_of_day(const char *text, struct tm *parts, uint64_t *fraction) {
    text = strptime(text, "%H:%M:%S", parts);
    if (!text || *text != '.')
        return text;
    for (uint64_t unit = SECOND; isdigit((unsigned char)*++text);)
        *fraction += (*text - '0') * (unit /= 10);
    return text;
}

bool parse_time(const char *text, uint64_t *ret_wall_time) {
    struct tm parts = {0}, offset = {0};
    uint64_t fraction = 0;
    int sign = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (rest && *rest && strchr("Tt ", *rest)) {
        rest = parse_time_of_day(rest + 1, &parts, &fraction);
        if (!rest || !*rest || !strchr("Zz+- ", *rest))
            return false;
        sign = *rest == '-' ? -1 : 1;
        rest =
            toupper((unsigned char)*rest) == 'Z' ? rest + 1 : strptime(rest + 1, "%H:%M", &offset);
    }
    /* timegm carries 30 February over into March, and a leap second into the next day. */
    int day = parts.tm_mday, second = parts.tm_sec;
    parts.tm_sec = 0;
    int64_t seconds = timegm(&parts) + second - sign * (offset.tm_hour * 3600 + offset.tm_min * 60);
    if (!rest || *rest || parts.tm_mday != day)
        return false;
    *ret_wall_time = seconds < 0 ? 0 : seconds * SECOND + fraction;
    return true;
}
