#include "core/fleet/ownership.h"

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

struct visit {
    char *key, *record_key, *value;
    ownership_callback *swapped;
    etcd_callback *read;
    void *userdata;
};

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

static struct visit *new_visit(const char *id, void *userdata) {
    struct visit *visit = NEW(struct visit);
    *visit = (struct visit){format_string(FOLDER "%s", id), format_string(RECORDS_FOLDER "%s", id),
                            .userdata = userdata};
    return visit;
}

static void free_visit(struct visit *visit) {
    free(visit->key);
    free(visit->record_key);
    free(visit->value);
    free(visit);
}

static void learn(const struct visit *visit, const json_t *reply) {
    AUTO_JSON json_t *entries = etcd_entries(reply, 0, visit->key);
    const json_t *entry = json_array_get(entries, 0);
    if (entry)
        mirror_note(&mirror, visit->key, json_get_string(entry, "value"),
                    json_get_integer(entry, "modified"));
}

static void on_swapped(void *userdata, json_t *reply, const struct failure *failure) {
    struct visit *visit = userdata;
    struct failure stale;
    fail(&stale, -ESTALE, "the session's place in the fleet has changed meanwhile");
    bool succeeded = json_get_bool(reply, "succeeded");
    if (succeeded)
        mirror_note(&mirror, visit->key, visit->value ?: "", etcd_revision(reply));
    else
        learn(visit, reply);
    if (visit->swapped)
        visit->swapped(visit->userdata, succeeded ? NULL : failure ?: &stale);
    free_visit(visit);
}

void ownership_swap(const char *id, int64_t revision, json_t *ownership, const json_t *record,
                    ownership_callback *callback, void *userdata) {
    struct visit *visit = new_visit(id, userdata);
    json_object_del(ownership, "revision");
    visit->swapped = callback;
    visit->value = ownership ? json_to_string(ownership) : NULL;
    json_t *operations =
        ONE(ownership ? etcd_put(visit->key, visit->value, 0) : etcd_delete(visit->key));
    AUTO_FREE char *sealed = record ? fleet_seal(visit->record_key, record) : NULL;
    if (sealed || !json_get_bool(ownership, "parked"))
        json_array_append_new(operations, sealed ? etcd_put(visit->record_key, sealed, 0)
                                                 : etcd_delete(visit->record_key));
    json_decref(ownership);
    etcd_transact(TWO(membership_condition(), etcd_if_modified_at(visit->key, revision)),
                  operations, ONE(etcd_get(visit->key)), on_swapped, visit);
}

static void on_read(void *userdata, json_t *reply, const struct failure *failure) {
    struct visit *visit = userdata;
    AUTO_JSON json_t *entries = etcd_entries(reply, 1, visit->record_key);
    AUTO_JSON json_t *record =
        fleet_unseal(visit->record_key, json_get_string(json_array_get(entries, 0), "value"));
    struct failure missing;
    fail(&missing, -ESTALE, "the session is not parked");
    learn(visit, reply);
    visit->read(visit->userdata, record, record ? NULL : failure ?: &missing);
    free_visit(visit);
}

void ownership_read_record(const char *id, etcd_callback *callback, void *userdata) {
    struct visit *visit = new_visit(id, userdata);
    visit->read = callback;
    etcd_transact(NULL, TWO(etcd_get(visit->key), etcd_get(visit->record_key)), NULL, on_read,
                  visit);
}

void ownership_bury(const char *id, const char *reason, ownership_callback *callback,
                    void *userdata) {
    const json_t *ownership = ownership_of(id);
    json_t *ended = json_pack(
        "{s:O, s:O*, s:O*, s:s, s:I}", "host", json_object_get(ownership, "host"), "epoch",
        json_object_get(ownership, "epoch"), "tenant", json_object_get(ownership, "tenant"),
        "ended", reason, "ended_us", (json_int_t)wall_now());
    ownership_swap(id, json_get_integer(ownership, "revision"), ended, NULL, callback, userdata);
}

void ownership_end(const char *id, const char *reason) {
    if (ownership_of(id) && !ownership_is_elsewhere(id))
        ownership_bury(id, reason, NULL, NULL);
}
