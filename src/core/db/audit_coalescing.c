#include "core/db/audit_coalescing.h"

#include "lib/cleanup.h"
#include "lib/loop.h"

#define NO_SESSION ""

/* For each session, an object from a kind's text to its entry, with the repeats as "count". */
static json_t *tallies;
static struct timer flush_timer;

static void record(const json_t *tally, int64_t count) {
    json_t *details = json_copy(json_object_get(tally, "details")) ?: json_object();
    json_object_set_new(details, "count", json_integer(count));
    audit_record((struct audit_entry){json_get_string(tally, "kind"),
                                      json_get_string(tally, "actor"),
                                      json_get_string(tally, "tenant"),
                                      json_get_string(tally, "session"), details},
                 NULL, NULL);
}

/* A kind that did not repeat is forgotten, so that its next is recorded at once. */
static void flush_group(json_t *group) {
    const char *key;
    json_t *tally;
    void *next;
    json_object_foreach_safe (group, next, key, tally) {
        json_t *count = json_object_get(tally, "count");
        if (json_integer_value(count) == 0) {
            json_object_del(group, key);
            continue;
        }
        record(tally, json_integer_value(count));
        json_integer_set(count, 0);
    }
}

static void on_flush_timer(struct timer *timer) {
    tallies_flush(NULL);
    if (json_object_size(tallies) > 0)
        timer_start(timer, MINUTE, on_flush_timer);
}

void tallies_flush(const char *session) {
    if (session) {
        flush_group(json_object_get(tallies, session));
        json_object_del(tallies, session);
        return;
    }
    json_t *group;
    void *next;
    json_object_foreach_safe (tallies, next, session, group) {
        flush_group(group);
        if (json_object_size(group) == 0)
            json_object_del(tallies, session);
    }
}

void tally_add(struct audit_entry entry) {
    tally_add_many(entry, 1);
}

void tally_add_many(struct audit_entry entry, int64_t times) {
    AUTO_JSON json_t *tally = json_pack("{s:s, s:s, s:s*, s:s*, s:o*, s:i}", "kind", entry.kind,
                                        "actor", entry.actor, "tenant", entry.tenant, "session",
                                        entry.session, "details", entry.details, "count", 0);
    AUTO_FREE char *key = json_to_sorted_string(tally);
    tallies = tallies ?: json_object();
    json_t *group = json_object_get(tallies, entry.session ?: NO_SESSION);
    if (!group)
        json_object_set_new(tallies, entry.session ?: NO_SESSION, group = json_object());

    json_t *count = json_object_get(json_object_get(group, key), "count");
    if (count) {
        json_integer_set(count, json_integer_value(count) + times);
        return;
    }
    json_object_set(group, key, tally);
    record(tally, times);
    if (!timer_is_running(&flush_timer))
        timer_start(&flush_timer, MINUTE, on_flush_timer);
}
