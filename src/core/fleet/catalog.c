#include "core/fleet/catalog.h"

#include "core/fleet/bootstrap.h"
#include "core/fleet/etcd_wait.h"
#include "core/fleet/freshness.h"
#include "core/fleet/membership.h"
#include "core/fleet/peers.h"
#include "core/fleet/seal.h"
#include "core/image/images.h"
#include "core/image/volumes.h"
#include "core/snapshot/index.h"
#include "core/tenant/secret.h"
#include "core/tenant/token_records.h"
#include "core/tenant/webhook.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/mirror.h"
#include "lib/fleet/settings.h"
#include "lib/log.h"
#include "lib/random.h"
#include "lib/text.h"
#include "lib/wait.h"

#define REVIEW_PERIOD (SECOND / 2)
#define WAIT_PATIENCE (5 * SECOND)

struct put_order {
    const struct shared_change *changes;
    struct transaction *record;
    query_callback *callback;
    void *userdata;
};

/* In the order in which they are applied. */
static const struct shared_table *const tables[] = {
    &tenants_table, &flags_table,        &tokens_table,  &secrets_table,
    &images_table,  &publications_table, &volumes_table, &webhooks_table};

static void on_key_changed(const char *key);
static void on_settled(void);
static void review(struct timer *unused);

static struct mirror mirror = {CATALOG_FOLDER, on_key_changed, on_settled};
static struct timer timer;
static struct wait_queue reviewed;
static uint64_t reviewed_at;
static void (*on_changed)(void);
static bool is_busy, has_own_data;
static int64_t applied, applying;
/* All by whole key: what the database has, the changes that it has not had, those that are being
 * applied, and this host's own rows from before it joined. */
static json_t *copy, *dirty, *batch, *own;

static char *key_of(const struct shared_table *table, const char *key) {
    return format_string(CATALOG_FOLDER "%s/%s", table->name, key);
}

/* The rest of the key, if it is that table's. */
static const char *key_in(const struct shared_table *table, const char *whole) {
    AUTO_FREE char *folder = key_of(table, "");
    return after_prefix(whole, folder);
}

static json_t *put_sealed(const char *key, const json_t *row) {
    AUTO_FREE char *sealed = fleet_seal(key, row);
    return etcd_put(key, sealed, 0);
}

static const char *value_in_etcd(const char *key) {
    return json_get_string(mirror_entry(&mirror, key), "value");
}

static json_t *own_mark(void) {
    return fleet_unseal(CATALOG_MARK, json_get_string(copy, CATALOG_MARK));
}

bool catalog_is_followed(void) {
    return applied > 0;
}

static void on_key_changed(const char *key) {
    json_object_set_new(dirty, key, json_true());
}

static void on_settled(void) {
    timer_start(&timer, 0, review);
}

/* A change is answered only once the store has a note of it, so that no stale host can undo it. */
WAITS static int await_applied(int64_t revision, bool needs_note, struct failure *failure) {
    uint64_t deadline = monotonic_now() + WAIT_PATIENCE, seen_at = 0;
    on_settled();
    do {
        wait_queue_wait(&reviewed);
        seen_at = seen_at ?: revision <= applied ? reviewed_at : 0;
    } while (!(seen_at && (!needs_note || freshness_has_noted(seen_at))) &&
             monotonic_now() < deadline);
    return seen_at
               ? 0
               : fail(failure, -EHOSTUNREACH, "etcd has the change, but this host does not yet");
}

int catalog_await(int64_t revision, struct failure *failure) {
    return await_applied(revision, false, failure);
}

static json_t *put_mark(void) {
    AUTO_JSON json_t *mark = own_mark();
    return put_sealed(CATALOG_MARK, mark);
}

static json_t *unless_refounded(void) {
    return etcd_if_created_at(CATALOG_MARK,
                              json_get_integer(mirror_entry(&mirror, CATALOG_MARK), "created"));
}

/* The change was made from what the database has, so a row that has come or gone since fails it. */
static void add_change(const struct shared_change *change, json_t *conditions, json_t *operations) {
    AUTO_FREE char *key = key_of(change->table, change->key),
                   *folder = shared_key(change->ended_tenant, "");
    int64_t created = json_get_integer(mirror_entry(&mirror, key), "created");
    bool is_as_known = created <= applied && (created > 0) == (json_object_get(copy, key) != NULL);
    int64_t modified = json_get_integer(mirror_entry(&mirror, key), "modified");
    json_array_append_new(conditions, etcd_if_created_at(key, is_as_known ? created : -1));
    if (change->is_swap)
        json_array_append_new(conditions,
                              etcd_if_modified_at(key, modified <= applied ? modified : -1));
    json_array_append_new(operations,
                          change->row ? put_sealed(key, change->row) : etcd_delete(key));
    for (size_t i = 0; change->ended_tenant && i < ARRAY_SIZE(tables); i++) {
        AUTO_FREE char *rows = key_of(tables[i], folder);
        if (tables[i]->is_per_tenant)
            json_array_append_new(operations, etcd_delete(rows));
    }
}

/* Returns the revision, or a negative errno. */
WAITS static int64_t write_changes(const struct shared_change *changes, struct failure *failure) {
    if (membership_check(failure) < 0)
        return failure->error;
    if (!applied || !value_in_etcd(CATALOG_MARK))
        return fail(failure, -EHOSTUNREACH, "this host has not yet read the fleet's catalog");
    json_t *conditions = ONE(unless_refounded()), *operations = ONE(put_mark());
    for (const struct shared_change *change = changes; change->table; change++)
        add_change(change, conditions, operations);
    /* The caller's list does not outlast a wait. */
    const int if_lost = changes->is_swap ? -EAGAIN : -EHOSTUNREACH;
    AUTO_JSON json_t *reply =
        etcd_await_transaction(conditions, operations, ONE(etcd_get(CATALOG_MARK)), failure);
    if (!reply)
        return failure->error;
    if (json_get_bool(reply, "succeeded"))
        return etcd_revision(reply);
    /* Every change rewrites the mark. So after this wait, a second try starts from the winner's. */
    AUTO_JSON json_t *marks = etcd_entries(reply, 0, CATALOG_MARK);
    return catalog_await(json_get_integer(json_array_get(marks, 0), "modified"), failure)
               ?: fail(failure, if_lost, "another host has changed it meanwhile; try again");
}

/* A change goes to etcd, into our database, into the audit, and to the other hosts. */
WAITS static void run_put(void *userdata) {
    const struct put_order order = *(struct put_order *)userdata;
    struct failure failure;
    int64_t revision = write_changes(order.changes, &failure);
    if (revision < 0) {
        transaction_refuse(order.record, &failure, order.callback, order.userdata);
        return;
    }
    int result = await_applied(revision, true, &failure);
    result = transaction_commit_and_wait(order.record, NULL, &failure) ?: result;
    AUTO_JSON json_t *question = json_pack("{s:I}", "revision", (json_int_t)revision);
    if (result == 0)
        json_decref(peers_ask(NULL, PEER_CATALOG, question));
    if (order.callback)
        order.callback(order.userdata, NULL, result < 0 ? &failure : NULL);
}

static void put(const struct shared_change *changes, struct transaction *record,
                query_callback *callback, void *userdata) {
    task_start(run_put, &(struct put_order){changes, record, callback, userdata});
}

static json_t *get(const struct shared_table *table, const char *key) {
    AUTO_FREE char *whole = key_of(table, key);
    return fleet_unseal(whole, json_get_string(copy, whole));
}

WAITS static void tell(const struct shared_change *change) {
    AUTO_JSON json_t *news = json_pack("{s:s, s:s, s:O*}", "table", change->table->name, "key",
                                       change->key, "row", change->row);
    json_decref(peers_ask(NULL, PEER_NEWS, news));
}

int catalog_take_news(const json_t *news, struct failure *failure) {
    struct transaction *transaction = transaction_new();
    if (equal(json_get_string(news, "table"), snapshots_table.name))
        snapshots_table.apply(transaction, json_get_string(news, "key") ?: "",
                              json_object_get(news, "row"));
    return transaction_commit_and_wait(transaction, NULL, failure);
}

static void on_applied(void *unused, json_t *rows, const struct failure *failure) {
    const char *key;
    json_t *value;
    json_object_foreach (batch, key, value) {
        if (failure)
            on_key_changed(key);
        else if (json_is_null(value))
            json_object_del(copy, key);
        else
            json_object_set(copy, key, value);
    }
    json_object_clear(batch);
    is_busy = false;
    if (failure) {
        log_error("cannot follow the fleet's catalog: %s", failure->text);
        return;
    }
    applied = applying;
    has_own_data = true;
    freshness_review(json_get_string(copy, CATALOG_MARK), true);
    on_changed();
    on_settled();
}

/* What this release has no table for is only kept. */
static void apply_to(const struct shared_table *table, struct transaction *transaction) {
    const char *key;
    json_t *value;
    json_object_foreach (batch, key, value) {
        AUTO_JSON json_t *row =
            key_in(table, key) ? fleet_unseal(key, json_string_value(value)) : NULL;
        /* An etcd that was restored from a backup lacks the revocations since. */
        AUTO_JSON json_t *known = table->is_news && key_in(table, key)
                                      ? fleet_unseal(key, json_get_string(copy, key))
                                      : NULL;
        if (known && row && table->is_news(known, row))
            json_object_set(own, key, known);
        if (key_in(table, key) && (row || json_is_null(value)))
            table->apply(transaction, key_in(table, key), row);
        else if (key_in(table, key))
            log_error("%s in etcd is damaged, and is passed over", key);
    }
}

static void apply_changes(void) {
    struct transaction *transaction = transaction_new_durable();
    const char *key;
    json_t *unused;
    json_object_foreach (dirty, key, unused) {
        const char *value = value_in_etcd(key);
        if (equal(value, json_get_string(copy, key)))
            continue;
        json_object_set_new(batch, key, json_string(value) ?: json_null());
        transaction_add(transaction,
                        value ? "INSERT OR REPLACE INTO fleet VALUES (?, ?)"
                              : "DELETE FROM fleet WHERE key = ?",
                        json_pack("[s, s*]", key, value));
    }
    json_object_clear(dirty);
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        apply_to(tables[i], transaction);
    applying = mirror.revision;
    transaction_commit(transaction, on_applied, NULL);
}

WAITS static void bootstrap(void *unused) {
    char id[21];
    random_id(id, sizeof id);
    AUTO_JSON json_t *values = json_object();
    const char *key;
    json_t *row;
    json_object_set_new(own, CATALOG_MARK,
                        json_incref(json_object_get(own, CATALOG_MARK))
                            ?: json_pack("{s:s}", "fleet", id));
    json_object_foreach (own, key, row) {
        AUTO_FREE char *sealed = fleet_seal(key, row);
        json_object_set_new(values, key, json_string(sealed));
    }
    fleet_bootstrap(json_object_size(copy) > 0 ? copy : values);
    is_busy = false;
}

static bool is_news(const char *key, const json_t *row) {
    AUTO_JSON json_t *shared = fleet_unseal(key, value_in_etcd(key));
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        if (key_in(tables[i], key) && tables[i]->is_news)
            return tables[i]->is_news(row, shared);
    return false;
}

/* One row in each round. */
WAITS static void offer_own_rows(void *unused) {
    const char *each;
    json_t *row;
    void *next;
    json_object_foreach_safe (own, next, each, row) {
        if (!is_news(each, row)) {
            json_object_del(own, each);
            continue;
        }
        AUTO_FREE char *key = copy_string(each);
        int64_t modified = json_get_integer(mirror_entry(&mirror, key), "modified");
        AUTO_JSON json_t *reply =
            etcd_await_transaction(TWO(unless_refounded(), etcd_if_modified_at(key, modified)),
                                   TWO(put_sealed(key, row), put_mark()), NULL, IGNORED);
        if (json_get_bool(reply, "succeeded")) {
            json_object_del(own, key);
            on_settled();
        }
        break;
    }
    is_busy = false;
}

/* Following another's catalog would wipe out what this host has. */
static bool may_follow(void) {
    AUTO_JSON json_t *theirs = fleet_unseal(CATALOG_MARK, value_in_etcd(CATALOG_MARK)),
                     *ours = own_mark();
    if (!has_own_data || json_equal(theirs, ours ?: json_object_get(own, CATALOG_MARK)))
        return true;
    log_error("this host has tenants, secrets, images or volumes that are not from the fleet %s as "
              "etcd has it. "
              "Give it an empty state_dir, or have it found the fleet",
              fleet_settings()->name);
    sd_event_exit(loop(), EXIT_FAILURE);
    return false;
}

static void review(struct timer *unused) {
    struct failure failure;
    timer_start(&timer, REVIEW_PERIOD, review);
    reviewed_at = monotonic_now();
    wait_queue_wake_all(&reviewed);
    bool has_etcd = membership_check(&failure) == 0 && !mirror.must_load && !mirror.is_loading;
    const char *mark = json_get_string(copy, CATALOG_MARK);
    freshness_review(mark, has_etcd && equal(mark, value_in_etcd(CATALOG_MARK)));
    if (is_busy || !has_etcd || (!value_in_etcd(CATALOG_MARK) && !freshness_allows_bootstrap()))
        return;
    is_busy = true;
    if (!value_in_etcd(CATALOG_MARK))
        task_start(bootstrap, NULL);
    else if (json_object_size(dirty) == 0 && applied == mirror.revision)
        task_start(offer_own_rows, NULL);
    else if (may_follow())
        apply_changes();
}

int catalog_load(struct failure *failure) {
    static struct sharing sharing = {put, tell, get};
    AUTO_JSON json_t *rows = database_query_now(
        "SELECT * FROM fleet WHERE key LIKE '" CATALOG_FOLDER "%'", NULL, failure);
    copy = json_object();
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_set(copy, json_get_string(json_array_get(rows, i), "key"),
                        json_object_get(json_array_get(rows, i), "value"));
    dirty = json_copy(copy);
    batch = json_object();
    sharing.zone = fleet_settings()->zone;
    shared_configure(&sharing);
    return rows ? freshness_load(on_settled, failure) : failure->error;
}

void catalog_start(void (*changed)(void)) {
    own = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        AUTO_JSON json_t *rows = tables[i]->export();
        const char *key;
        json_t *row;
        json_object_foreach (rows, key, row) {
            AUTO_FREE char *whole = key_of(tables[i], key);
            json_object_set(own, whole, row);
            has_own_data |= !tables[i]->is_news && !equal(key, DEFAULT_TENANT);
        }
    }
    on_changed = changed;
    mirror_start(&mirror);
    on_settled();
}
