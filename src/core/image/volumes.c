#include "core/image/volumes.h"

#include <stdio.h>

#include "core/db/audit.h"
#include "core/image/artifacts.h"
#include "core/image/replication.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/text.h"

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

int64_t volumes_room(const struct tenant *tenant, const char *replaced) {
    int64_t room = (int64_t)json_get_number(tenant->policy, "volume_bytes", VOLUME_BYTES_DEFAULT);
    const char *name;
    json_t *volume;
    json_object_foreach (volumes_of(tenant), name, volume)
        room -= equal(name, replaced) ? 0 : json_get_integer(volume, "bytes");
    return room;
}

/* A row without its id stands for a deletion. */
static void adopt_rows(json_t *rows) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        const char *name = json_get_string(row, "name");
        struct key key = key_of(json_get_integer(row, "tenant"));
        json_object_update_missing_new(volumes, json_pack("{s:{}}", key.text));
        json_t *own = json_object_get(volumes, key.text);
        artifact_hold(json_get_integer(row, "id"));
        artifact_release(json_get_integer(json_object_get(own, name), "id"));
        if (json_object_get(row, "id")) {
            json_object_set(own, name, row);
            replication_expect(json_get_integer(row, "id"), NULL);
        } else {
            json_object_del(own, name);
        }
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
              " ?3 ->> 'created') RETURNING *"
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

void volume_put(const struct tenant *tenant, const char *name, uint64_t id, int64_t bytes,
                const char *actor, query_callback *callback, void *userdata) {
    AUTO_FREE char *key = shared_key(tenant->number, name);
    json_t *details = json_pack("{s:s, s:I, s:I}", "name", name, "id", (json_int_t)id, "bytes",
                                (json_int_t)bytes);
    json_t *row = json_copy(details);
    json_object_set_new(row, "created", json_integer((json_int_t)wall_now()));
    shared_put(CHANGES({&volumes_table, key, row}),
               (struct audit_entry){"volume.put", actor, tenant->name, .details = details},
               callback, userdata);
}

void volume_delete(const struct tenant *tenant, const char *name, const char *actor,
                   query_callback *callback, void *userdata) {
    AUTO_FREE char *key = shared_key(tenant->number, name);
    shared_put(CHANGES({&volumes_table, key}),
               (struct audit_entry){"volume.deleted", actor, tenant->name,
                                    .details = json_pack("{s:s}", "name", name)},
               callback, userdata);
}

void volumes_collect(void) {
    struct transaction *transaction = transaction_new();
    transaction_add_watched(transaction,
                            "DELETE FROM volumes WHERE tenant NOT IN (SELECT number FROM tenants) "
                            "RETURNING tenant, name",
                            NULL, adopt_rows);
    transaction_commit(transaction, NULL, NULL);
}
