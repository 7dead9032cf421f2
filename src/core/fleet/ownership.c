#include "core/fleet/ownership.h"

#include "core/fleet/etcd_wait.h"
#include "core/fleet/membership.h"
#include "core/fleet/seal.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/mirror.h"
#include "lib/fleet/settings.h"
#include "lib/text.h"

#define FOLDER "places/"
#define RECORDS_FOLDER "parked/"

static void on_changed(const char *key);

static struct mirror mirror = {FOLDER, on_changed};
static json_t *ownerships;

/* An empty value is a removal of our own, ahead of the watch. */
static void on_changed(const char *key) {
    const json_t *entry = mirror_entry(&mirror, key);
    AUTO_JSON json_t *ownership = json_get_parsed(entry, "value");
    json_object_set(ownership, "revision", json_object_get(entry, "modified"));
    if (json_get_string(ownership, "host"))
        json_object_set(ownerships, key + strlen(FOLDER), ownership);
    else
        json_object_del(ownerships, key + strlen(FOLDER));
}

void ownerships_start(void) {
    ownerships = json_object();
    mirror_start(&mirror);
}

bool ownerships_are_known(void) {
    return mirror.entries != NULL;
}

bool ownerships_have_settled(void) {
    return monotonic_now() >= mirror.loaded_at + fleet_settings()->lease_s * SECOND;
}

json_t *ownerships_all(void) {
    return ownerships;
}

const json_t *ownership_of(const char *id) {
    return json_object_get(ownerships, id);
}

char *ownership_host(const char *id) {
    const char *named = json_get_string(ownership_of(id), "host"), *end = strrchr(id, '-');
    return named ? copy_string(named) : format_string("%.*s", end ? (int)(end - id) : 0, id);
}

bool ownership_is_elsewhere(const char *id) {
    return ownership_of(id) && !equal(json_get_string(ownership_of(id), "host"), membership_name());
}

static void learn(const char *key, const json_t *reply) {
    AUTO_JSON json_t *entries = etcd_entries(reply, 0, key);
    const json_t *entry = json_array_get(entries, 0);
    if (entry)
        mirror_note(&mirror, key, json_get_string(entry, "value"),
                    json_get_integer(entry, "modified"));
}

int ownership_swap(const char *id, int64_t revision, json_t *ownership, const json_t *record,
                   struct failure *failure) {
    json_object_del(ownership, "revision");
    AUTO_FREE char *key = format_string(FOLDER "%s", id),
                   *record_key = format_string(RECORDS_FOLDER "%s", id),
                   *value = ownership ? json_to_string(ownership) : NULL,
                   *sealed = record ? fleet_seal(record_key, record) : NULL;
    json_t *operations = ONE(value ? etcd_put(key, value, 0) : etcd_delete(key));
    if (sealed || !json_get_bool(ownership, "parked"))
        json_array_append_new(operations,
                              sealed ? etcd_put(record_key, sealed, 0) : etcd_delete(record_key));
    json_decref(ownership);
    AUTO_JSON json_t *reply =
        etcd_await_transaction(TWO(membership_condition(), etcd_if_modified_at(key, revision)),
                               operations, ONE(etcd_get(key)), failure);
    if (json_get_bool(reply, "succeeded")) {
        mirror_note(&mirror, key, value ?: "", etcd_revision(reply));
        return task_check(failure);
    }
    learn(key, reply);
    if (reply)
        fail(failure, -ESTALE, "the session's owner in the fleet has changed meanwhile");
    return task_check(failure) ?: failure->error;
}

json_t *ownership_read_record(const char *id, struct failure *failure) {
    AUTO_FREE char *key = format_string(FOLDER "%s", id),
                   *record_key = format_string(RECORDS_FOLDER "%s", id);
    AUTO_JSON json_t *reply = etcd_await_transaction(NULL, TWO(etcd_get(key), etcd_get(record_key)),
                                                     NULL, failure),
                     *entries = etcd_entries(reply, 1, record_key);
    json_t *record = fleet_unseal(record_key, json_get_string(json_array_get(entries, 0), "value"));
    learn(key, reply);
    if (reply && !record)
        fail(failure, -ESTALE, "the session is not parked");
    return record;
}

int ownership_mark_ended(const char *id, const char *reason, struct failure *failure) {
    const json_t *ownership = ownership_of(id);
    json_t *ended = json_pack(
        "{s:O, s:O*, s:O*, s:s, s:I}", "host", json_object_get(ownership, "host"), "epoch",
        json_object_get(ownership, "epoch"), "tenant", json_object_get(ownership, "tenant"),
        "ended", reason, "ended_us", (json_int_t)wall_now());
    return ownership_swap(id, json_get_integer(ownership, "revision"), ended, NULL, failure);
}

WAITS static void end(void *userdata) {
    const char *const *id_and_reason = userdata;
    ownership_mark_ended(id_and_reason[0], id_and_reason[1], IGNORED);
}

void ownership_end(const char *id, const char *reason) {
    if (ownership_of(id) && !ownership_is_elsewhere(id))
        task_start(end, (const char *[]){id, reason});
}
