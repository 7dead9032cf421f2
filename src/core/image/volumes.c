#include "core/image/volumes.h"

#include <stdio.h>

#include "core/db/audit.h"
#include "core/image/artifacts.h"
#include "core/image/replication.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/text.h"
#include "mayfly/vmm_protocol.h"

/* Each is lost only to a change by another host. */
#define SWAP_TRIES 5
#define SIZE_DEFAULT (10 * GIB)
/* Of what was uploaded, which is compressed. */
#define UNPACKED_FACTOR 4
/* Under gVisor, the writer of a full volume has some room too, since a deletion takes room. */
#define OVERFILL_MAX (2 * VOLUME_SIZE_MIN)

/* By the tenant's number, and then by name. */
static json_t *volumes;

struct key {
    char text[24];
};

static struct key key_of(int64_t tenant) {
    struct key key;
    snprintf(key.text, sizeof key.text, "%ld", tenant);
    return key;
}

json_t *volumes_of(const struct tenant *tenant) {
    return json_object_get(volumes, key_of(tenant->number).text);
}

static int64_t quota_of(const struct tenant *tenant) {
    return (int64_t)json_get_number(tenant->policy, "volume_bytes", VOLUME_BYTES_DEFAULT);
}

int volumes_check_old(const struct tenant *tenant, const json_t *attachments,
                      struct failure *failure) {
    if (json_array_size(attachments) == 0)
        return 0;
    AUTO_JSON json_t *old = artifacts_mounted_by(tenant->name);
    const char *name;
    json_t *value;
    int64_t bytes = 0;
    json_object_foreach (volumes_of(tenant), name, value)
        json_object_del(old, artifact_name(json_get_integer(value, "id")).text);
    json_object_foreach (old, name, value)
        bytes += json_integer_value(value);
    return bytes > quota_of(tenant)
               ? fail(failure, -EDQUOT,
                      "the tenant's sessions and snapshots keep %ld bytes of old versions of "
                      "its volumes, which is more than its volume_bytes. Delete some of them",
                      bytes)
               : 0;
}

int64_t volumes_room(const struct tenant *tenant, const char *replaced) {
    int64_t room = quota_of(tenant);
    const char *name;
    json_t *volume;
    json_object_foreach (volumes_of(tenant), name, volume)
        if (!equal(name, replaced))
            room -= MAX(json_get_integer(volume, "bytes"),
                        json_object_get(volume, "writer") ? json_get_integer(volume, "size") : 0);
    return room;
}

int64_t volume_size(const struct tenant *tenant, const json_t *volume) {
    int64_t wanted =
                MAX((int64_t)SIZE_DEFAULT, UNPACKED_FACTOR * json_get_integer(volume, "bytes")),
            most = MIN(volumes_room(tenant, json_get_string(volume, "name")),
                       (int64_t)VMM_VOLUME_BYTES_MAX);
    return json_get_integer(volume, "size")
               ?: MAX(MIN(wanted, most), (int64_t)VOLUME_SIZE_MIN) / (int64_t)MIB * (int64_t)MIB;
}

int64_t volume_writer_needs(const json_t *volume, int64_t size) {
    return MAX(size, json_get_integer(volume, "bytes") - (int64_t)OVERFILL_MAX);
}

static void for_each_artifact(const json_t *volume, void (*visit)(uint64_t id)) {
    const json_t *writer = json_object_get(volume, "writer");
    visit(json_get_integer(volume, "id"));
    visit(json_get_integer(writer, "working_copy"));
    visit(json_get_integer(writer, "base"));
}

/* A row without its id stands for a deletion. */
static void adopt_rows(json_t *rows) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        const char *name = json_get_string(row, "name");
        struct key key = key_of(json_get_integer(row, "tenant"));
        json_object_update_missing_new(volumes, json_pack("{s:{}}", key.text));
        json_t *own = json_object_get(volumes, key.text);
        json_object_set_new(row, "writer", json_get_parsed(row, "writer"));
        for_each_artifact(row, artifact_hold);
        for_each_artifact(json_object_get(own, name), artifact_release);
        if (json_object_get(row, "id"))
            json_object_set(own, name, row);
        else
            json_object_del(own, name);
        /* One that is written changes often, so a host fetches it only when it needs it. */
        if (json_object_get(row, "id") && !json_object_get(row, "written_under"))
            replication_expect(json_get_integer(row, "id"), NULL);
    }
}

int volumes_load(struct failure *failure) {
    volumes = json_object();
    AUTO_JSON json_t *rows =
        database_query_now("SELECT * FROM volumes ORDER BY created", NULL, failure);
    adopt_rows(rows);
    return rows ? 0 : failure->error;
}

static void apply(struct transaction *transaction, const char *key, const json_t *row) {
    json_t *parameters = shared_key_parts(key);
    json_array_append(parameters, (json_t *)row);
    transaction_add_watched(
        transaction,
        row ? "INSERT OR REPLACE INTO volumes VALUES (?1, ?2, ?3 ->> 'id', ?3 ->> 'bytes',"
              " ?3 ->> 'created', ?3 ->> 'size', ?3 ->> 'written_under', ?3 ->> 'writer') "
              "RETURNING *"
            : "DELETE FROM volumes WHERE tenant = ? AND name = ? RETURNING tenant, name",
        parameters, adopt_rows);
}

static json_t *export(void) {
    json_t *rows = json_object(), *volume;
    const char *name;
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link) {
        json_object_foreach (volumes_of(tenant), name, volume) {
            AUTO_FREE char *key = shared_key(tenant->number, name);
            json_object_set(rows, key, volume);
        }
    }
    return rows;
}

const struct shared_table volumes_table = {"volumes", apply, export, .is_per_tenant = true};

static bool is_as_expected(const json_t *volume, json_t *expected) {
    const char *key;
    json_t *value;
    json_object_foreach (expected, key, value)
        if (!json_equal(value, json_object_get(volume, key) ?: json_null()))
            return false;
    return true;
}

WAITS static int swap(const struct tenant *tenant, const char *name,
                      const struct volume_change *change, struct failure *failure) {
    json_t *volume = json_object_get(volumes_of(tenant), name);
    if (tenant->is_leaving || (!volume && !change->members) ||
        !is_as_expected(volume, change->expected))
        return fail(failure, -ESTALE, "the volume %s has changed meanwhile", name);
    if (change->needs && volumes_room(tenant, name) < change->needs)
        return fail(failure, -EFBIG,
                    "%s needs %ld bytes, and the tenant has %ld of its volume_bytes left", name,
                    change->needs, MAX(volumes_room(tenant, name), 0));
    json_t *row = change->members ? json_copy(volume) ?: json_object() : NULL;
    json_object_update(row, change->members);
    json_t *details =
        change->kind ? json_pack("{s:s, s:O*, s:O*}", "name", name, "id",
                                 json_object_get(row, "id"), "bytes", json_object_get(row, "bytes"))
                     : NULL;
    AUTO_FREE char *key = shared_key(tenant->number, name);
    struct future done = {0};
    shared_put(
        CHANGES({&volumes_table, key, row, .is_swap = true}),
        (struct audit_entry){change->kind, change->actor, tenant->name, change->session, details},
        future_set_json, &done);
    return future_take(&done, NULL, failure);
}

int volume_change(struct tenant *tenant, const char *name, struct volume_change change,
                  struct failure *failure) {
    semaphore_take(&tenant_ref(tenant)->volume_changes, 1);
    int result = -EAGAIN;
    for (int tries = 0; result == -EAGAIN && tries < SWAP_TRIES; tries++)
        result = swap(tenant, name, &change, failure);
    if (result == -EAGAIN)
        result = failure->error = -EHOSTUNREACH;
    semaphore_give(&tenant->volume_changes);
    tenant_unref(tenant);
    json_decref(change.expected);
    json_decref(change.members);
    return result;
}

void volumes_collect(void) {
    struct transaction *transaction = transaction_new();
    transaction_add_watched(transaction,
                            "DELETE FROM volumes WHERE tenant NOT IN (SELECT number FROM tenants) "
                            "RETURNING tenant, name",
                            NULL, adopt_rows);
    transaction_commit(transaction, NULL, NULL);
}
