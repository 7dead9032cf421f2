/* Counts a session's bytes, by destination, and holds them to its limits. The core is told totals,
 * never differences, so that one which has restarted misses nothing. */
#pragma once

#include <stdbool.h>

#include "lib/json.h"

enum direction {
    OUTWARDS,
    INWARDS,
    DIRECTION_COUNT,
};

struct meter;

/* The same for the same two. Counts one more connection. */
struct meter *meter_open(const char *host, unsigned port);
void meter_add(struct meter *meter, enum direction direction, uint64_t bytes);
/* How many more bytes the whole session may move. */
uint64_t meter_room(enum direction direction);

void meter_note_use(const char *secret);

/* From "egress_bytes" and "download_bytes"; with NULL, nothing more may move. */
void meters_limit(const json_t *limits);
/* Reports what has changed: at once, or if the last report is a while ago; but not to a core that
 * is behind. Returns when it must next be called, or UINT64_MAX. */
uint64_t meters_report(bool at_once);
void meters_report_all(void);
