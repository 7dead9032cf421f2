#include "egress/gateway/meter.h"

#include "base/allocate.h"
#include "base/clock.h"
#include "base/text.h"
#include "egress/gateway/core.h"

#define REPORT_PERIOD (SECOND / 2)

struct meter {
    struct link link, unreported_link;
    char *host;
    unsigned port;
    uint64_t connections, bytes[DIRECTION_COUNT];
};

/* The core allows only so many destinations. */
static struct link all = LIST_INITIALIZER(all), unreported = LIST_INITIALIZER(unreported);
static uint64_t totals[DIRECTION_COUNT], limits[DIRECTION_COUNT], next_report;

static void note_change(struct meter *meter) {
    if (!meter->unreported_link.next)
        list_append(&unreported, &meter->unreported_link);
}

static struct meter *find_or_add(const char *host, unsigned port) {
    LIST_FOR_EACH (struct meter, meter, &all, link)
        if (meter->port == port && equal(meter->host, host))
            return meter;
    struct meter *meter = NEW(struct meter);
    *meter = (struct meter){.host = copy_string(host), .port = port};
    list_append(&all, &meter->link);
    return meter;
}

struct meter *meter_open(const char *host, unsigned port) {
    struct meter *meter = find_or_add(host, port);
    meter->connections++;
    note_change(meter);
    return meter;
}

void meter_add(struct meter *meter, enum direction direction, uint64_t bytes) {
    meter->bytes[direction] += bytes;
    totals[direction] += bytes;
    note_change(meter);
}

uint64_t meter_room(enum direction direction) {
    return limits[direction] - MIN(totals[direction], limits[direction]);
}

void meters_configure(const json_t *given) {
    limits[OUTWARDS] = json_get_integer(given, "egress_bytes");
    limits[INWARDS] = json_get_integer(given, "download_bytes");
    LIST_FOR_EACH (struct meter, meter, &all, link)
        note_change(meter);
    meters_report(true);
}

uint64_t meters_report(bool at_once) {
    if (list_is_empty(&unreported))
        return UINT64_MAX;
    if (!at_once && monotonic_now() < next_report)
        return next_report;
    next_report = monotonic_now() + REPORT_PERIOD;
    LIST_FOR_EACH (struct meter, meter, &unreported, unreported_link) {
        if (!core_tell(json_pack("{s:s, s:s, s:i, s:I, s:I, s:I}", "op", "traffic", "host",
                                 meter->host, "port", meter->port, "connections",
                                 (json_int_t)meter->connections, "egress_bytes",
                                 (json_int_t)meter->bytes[OUTWARDS], "download_bytes",
                                 (json_int_t)meter->bytes[INWARDS])))
            return next_report;
        list_remove(&meter->unreported_link);
    }
    return UINT64_MAX;
}
