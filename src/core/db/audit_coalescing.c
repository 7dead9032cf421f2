#include "core/db/audit_coalescing.h"

#include "lib/cleanup.h"
#include "lib/json.h"
#include "lib/loop.h"

#define NO_SESSION ""

/* For each session, an object from a kind's text to its entry, with the repeats as "count". */
static json_t *counters;
static struct timer flush_timer;

static void record(const json_t *counter, int64_t count) {
    json_t *details = json_copy(json_object_get(counter, "details")) ?: json_object();
    json_object_set_new(details, "count", json_integer(count));
    audit_record((struct audit_entry){json_get_string(counter, "kind"),
                                      json_get_string(counter, "actor"),
                                      json_get_string(counter, "tenant"),
                                      json_get_string(counter, "session"), details},
                 NULL, NULL);
}

/* A kind that did not repeat is forgotten, so that its next is recorded at once. */
static void flush_group(json_t *group) {
    const char *key;
    json_t *counter;
    void *next;
    json_object_foreach_safe (group, next, key, counter) {
        json_t *count = json_object_get(counter, "count");
        if (json_integer_value(count) == 0) {
            json_object_del(group, key);
            continue;
        }
        record(counter, json_integer_value(count));
        json_integer_set(count, 0);
    }
}

static void on_flush_timer(struct timer *timer) {
    audit_flush_coalesced(NULL);
    if (json_object_size(counters) > 0)
        timer_start(timer, MINUTE, on_flush_timer);
}

void audit_flush_coalesced(const char *session) {
    if (session) {
        flush_group(json_object_get(counters, session));
        json_object_del(counters, session);
        return;
    }
    json_t *group;
    void *next;
    json_object_foreach_safe (counters, next, session, group) {
        flush_group(group);
        if (json_object_size(group) == 0)
            json_object_del(counters, session);
    }
}

void audit_coalesce(struct audit_entry entry) {
    audit_coalesce_many(entry, 1);
}

void audit_coalesce_many(struct audit_entry entry, int64_t times) {
    AUTO_JSON json_t *counter = json_pack("{s:s, s:s, s:s*, s:s*, s:o*, s:i}", "kind", entry.kind,
                                          "actor", entry.actor, "tenant", entry.tenant, "session",
                                          entry.session, "details", entry.details, "count", 0);
    AUTO_FREE char *key = json_to_sorted_string(counter);
    counters = counters ?: json_object();
    json_t *group = json_object_get(counters, entry.session ?: NO_SESSION);
    if (!group)
        json_object_set_new(counters, entry.session ?: NO_SESSION, group = json_object());

    json_t *count = json_object_get(json_object_get(group, key), "count");
    if (count) {
        json_integer_set(count, json_integer_value(count) + times);
        return;
    }
    json_object_set(group, key, counter);
    record(counter, times);
    if (!timer_is_running(&flush_timer))
        timer_start(&flush_timer, MINUTE, on_flush_timer);
}
