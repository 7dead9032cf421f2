#include "jailed/gateway/meter.h"

#include "jailed/gateway/core.h"
#include "lib/allocate.h"
#include "lib/clock.h"
#include "lib/text.h"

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
/* Of each secret, since the last report. */
static json_t *uses;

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

void meter_note_use(const char *secret) {
    uses = uses ?: json_object();
    json_object_set_new(uses, secret, json_integer(json_get_integer(uses, secret) + 1));
}

void meters_limit(const json_t *given) {
    limits[OUTWARDS] = json_get_integer(given, "egress_bytes");
    limits[INWARDS] = json_get_integer(given, "download_bytes");
}

/* Returns whether all was sent. */
static bool report(void) {
    const char *name;
    json_t *count;
    void *next;
    json_object_foreach_safe (uses, next, name, count) {
        if (!core_tell(json_pack("{s:s, s:s, s:O}", "op", "used", "name", name, "count", count)))
            return false;
        json_object_del(uses, name);
    }
    LIST_FOR_EACH (struct meter, meter, &unreported, unreported_link) {
        if (!core_tell(json_pack("{s:s, s:s, s:i, s:I, s:I, s:I}", "op", "traffic", "host",
                                 meter->host, "port", meter->port, "connections",
                                 (json_int_t)meter->connections, "egress_bytes",
                                 (json_int_t)meter->bytes[OUTWARDS], "download_bytes",
                                 (json_int_t)meter->bytes[INWARDS])))
            return false;
        list_remove(&meter->unreported_link);
    }
    return true;
}

void meters_report_all(void) {
    LIST_FOR_EACH (struct meter, meter, &all, link)
        note_change(meter);
    report();
}

uint64_t meters_report(bool at_once) {
    if (list_is_empty(&unreported) && json_object_size(uses) == 0)
        return UINT64_MAX;
    if (!at_once && monotonic_now() < next_report)
        return next_report;
    next_report = monotonic_now() + REPORT_PERIOD;
    return !core_is_behind() && report() ? UINT64_MAX : next_report;
}
