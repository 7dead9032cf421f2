#include "core/snapshot/index.h"

#include "core/image/artifacts.h"
#include "core/storage/snapshots.h"
#include "lib/text.h"

/* As keys. */
static json_t *changed_ids;

static void for_each_summary(json_t *rows, void (*visit)(const json_t *summary)) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        AUTO_JSON json_t *summary = json_get_parsed(json_array_get(rows, i), "summary");
        visit(summary);
    }
}

static void on_added(json_t *rows) {
    for_each_summary(rows, artifacts_hold_for);
}

static void on_removed(json_t *rows) {
    for_each_summary(rows, artifacts_release_for);
}

int index_load(struct failure *failure) {
    changed_ids = json_object();
    AUTO_JSON json_t *rows = database_query_now("SELECT summary FROM snapshots", NULL, failure);
    on_added(rows);
    return rows ? 0 : failure->error;
}

/* In a fleet, the header has a number, so that a list goes on from host to host. */
static void insert(const json_t *header, struct transaction *transaction) {
    transaction_add_watched(
        transaction,
        "INSERT OR IGNORE INTO snapshots SELECT ?3, ?1 ->> 'id', ?1 ->> 'tenant', ?1, ?2"
        " WHERE NOT EXISTS (SELECT 1 FROM snapshots WHERE id = ?1 ->> 'id') RETURNING summary",
        json_pack("[O, O, O?]", json_object_get(header, "summary"),
                  json_object_get(header, "expires_us"), json_object_get(header, "number")),
        on_added);
}

void index_add(const json_t *header, struct transaction *transaction) {
    json_object_set_new(changed_ids, json_get_string(json_object_get(header, "summary"), "id"),
                        json_true());
    insert(header, transaction);
}

void index_remove(const char *id, struct transaction *transaction) {
    json_object_set_new(changed_ids, id, json_true());
    transaction_add_watched(transaction, "DELETE FROM snapshots WHERE id = ? RETURNING summary",
                            json_pack("[s]", id), on_removed);
}

void index_remove_tenant(const char *tenant, struct transaction *transaction) {
    transaction_add_watched(transaction, "DELETE FROM snapshots WHERE tenant = ? RETURNING summary",
                            json_pack("[s]", tenant), on_removed);
}

static void apply(struct transaction *transaction, const char *id, const json_t *row) {
    if (!row)
        index_remove(id, transaction);
    else if (json_object_get(row, "summary"))
        index_add(row, transaction);
    else
        index_remove_tenant(json_get_string(row, "tenant") ?: "", transaction);
}

const struct shared_table snapshots_table = {"snapshots", apply};

/* The collector has removed the others, and cannot read when these expire. */
static void remove_damaged(const json_t *summary) {
    artifacts_release_for(summary);
    storage_discard(json_get_string(summary, "tenant"), SNAPSHOTS_FOLDER,
                    json_get_string(summary, "id"));
}

static void on_expired(json_t *rows) {
    for_each_summary(rows, remove_damaged);
}

void index_find(const char *id, query_callback *callback, void *userdata) {
    database_look_up("SELECT * FROM snapshots WHERE id = ? AND expires > ?",
                     json_pack("[s, I]", id, (json_int_t)wall_now()), callback, userdata);
}

void index_find_named(const char *tenant, const char *name, query_callback *callback,
                      void *userdata) {
    database_search(
        tenant,
        "SELECT * FROM snapshots WHERE tenant = ?1 AND expires > ?2"
        " AND (id = ?3 OR summary ->> 'name' = ?3 COLLATE NOCASE) ORDER BY number DESC LIMIT 1",
        json_pack("[s, I, s]", tenant, (json_int_t)wall_now(), name), callback, userdata);
}

void index_list(const struct snapshot_filter *filter, query_callback *callback, void *userdata) {
    database_search(
        json_string_value(json_array_get(filter->tenants, 0)),
        "SELECT * FROM snapshots WHERE number > ?2 AND expires > ?4"
        " AND (?5 IS NULL OR summary ->> 'session' = ?5)"
        " AND (?6 IS NULL OR summary ->> 'name' = ?6 COLLATE NOCASE)"
        " AND (?1 IS NULL OR tenant IN (SELECT value FROM json_each(?1))) ORDER BY number LIMIT ?3",
        json_pack("[O?, I, I, I, s?, s?]", filter->tenants, (json_int_t)filter->after,
                  (json_int_t)filter->limit, (json_int_t)wall_now(), filter->session, filter->name),
        callback, userdata);
}

void index_note_sweep(void) {
    json_object_clear(changed_ids);
}

void index_reconcile(const char *tenant, json_t *snapshots) {
    struct transaction *transaction = transaction_new();
    json_t *kept = json_copy(changed_ids), *header;
    const char *id;
    json_object_foreach (snapshots, id, header) {
        if (!json_object_get(changed_ids, id) && json_object_get(header, "summary"))
            insert(header, transaction);
        json_object_set_new(kept, id, json_true());
    }
    transaction_add_watched(transaction,
                            "DELETE FROM snapshots WHERE tenant = ? AND id NOT IN (SELECT key FROM "
                            "json_each(?)) RETURNING summary",
                            json_pack("[s, o]", tenant, kept), on_removed);
    transaction_add_watched(
        transaction, "DELETE FROM snapshots WHERE tenant = ? AND expires <= ? RETURNING summary",
        json_pack("[s, I]", tenant, (json_int_t)cautious_now()), on_expired);
    transaction_commit(transaction, NULL, NULL);
}

bool snapshot_is_id(const char *text) {
    return after_prefix(text, SNAPSHOT_ID_PREFIX) && strlen(text) == SNAPSHOT_ID_CAPACITY - 1 &&
           has_only(text, LOWER_CASE_AND_DIGITS "_");
}
