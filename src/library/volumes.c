#include "library/volumes.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "library/parcels.h"
#include "store/audit.h"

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
        parcel_hold(json_get_integer(row, "id"));
        parcel_release(json_get_integer(json_object_get(own, name), "id"));
        if (json_object_get(row, "id"))
            json_object_set(own, name, row);
        else
            json_object_del(own, name);
    }
}

int volumes_load(struct failure *failure) {
    volumes = json_object();
    AUTO_JSON json_t *rows =
        database_query_now("SELECT * FROM volumes ORDER BY created", NULL, failure);
    adopt_rows(rows);
    return rows ? 0 : failure->error;
}

void volume_put(const struct tenant *tenant, const char *name, uint64_t id, int64_t bytes,
                const char *actor, query_callback *callback, void *userdata) {
    struct transaction *transaction = transaction_new_durable();
    transaction_add_watched(transaction,
                            "INSERT OR REPLACE INTO volumes VALUES (?, ?, ?, ?, ?) RETURNING *",
                            json_pack("[I, s, I, I, I]", (json_int_t)tenant->number, name,
                                      (json_int_t)id, (json_int_t)bytes, (json_int_t)wall_now()),
                            adopt_rows);
    audit_add(transaction, (struct audit_entry){"volume.put", actor, tenant->name,
                                                .details = json_pack("{s:s, s:I, s:I}", "name",
                                                                     name, "id", (json_int_t)id,
                                                                     "bytes", (json_int_t)bytes)});
    transaction_commit(transaction, callback, userdata);
}

void volume_delete(const struct tenant *tenant, const char *name, const char *actor,
                   query_callback *callback, void *userdata) {
    struct transaction *transaction = transaction_new_durable();
    transaction_add_watched(
        transaction, "DELETE FROM volumes WHERE tenant = ? AND name = ? RETURNING tenant, name",
        json_pack("[I, s]", (json_int_t)tenant->number, name), adopt_rows);
    audit_add(transaction, (struct audit_entry){"volume.deleted", actor, tenant->name,
                                                .details = json_pack("{s:s}", "name", name)});
    transaction_commit(transaction, callback, userdata);
}

void volumes_collect(void) {
    struct transaction *transaction = transaction_new();
    transaction_add_watched(transaction,
                            "DELETE FROM volumes WHERE tenant NOT IN (SELECT number FROM tenants) "
                            "RETURNING tenant, name",
                            NULL, adopt_rows);
    transaction_commit(transaction, NULL, NULL);
}
