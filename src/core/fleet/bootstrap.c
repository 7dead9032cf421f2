#include "core/fleet/bootstrap.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"

#define LOCK_KEY "founder"
#define LOCK_LIFETIME_S 60
/* etcd takes 128 operations and 1.5 MiB at once. */
#define BATCH_KEYS 100
#define BATCH_BYTES (256 * KIB)

static json_t *left;
static int64_t lock;
static void (*on_done)(void);

static void finish(void *unused, json_t *reply, const struct failure *failure) {
    if (json_get_bool(reply, "succeeded"))
        log_info("this host has founded the fleet");
    json_decref(left);
    on_done();
}

static void write_batch(void *unused, json_t *reply, const struct failure *failure) {
    if (!json_get_bool(reply, "succeeded")) {
        finish(NULL, NULL, failure);
        return;
    }
    lock = lock ?: etcd_revision(reply);
    json_t *puts = json_array(), *value;
    size_t bytes = 0;
    const char *key;
    void *next;
    json_object_foreach_safe (left, next, key, value) {
        if (equal(key, CATALOG_MARK) || json_array_size(puts) == BATCH_KEYS || bytes > BATCH_BYTES)
            continue;
        bytes += json_string_length(value);
        json_array_append_new(puts, etcd_put(key, json_string_value(value), 0));
        json_object_del(left, key);
    }
    bool is_last = json_object_size(left) == 1;
    if (is_last) {
        json_array_append_new(puts, etcd_put(CATALOG_MARK, json_get_string(left, CATALOG_MARK), 0));
        json_array_append_new(puts, etcd_delete(LOCK_KEY));
    }
    etcd_transact(ONE(etcd_if_modified_at(LOCK_KEY, lock)), puts, NULL,
                  is_last ? finish : write_batch, NULL);
}

static void on_granted(void *unused, json_t *reply, const struct failure *failure) {
    if (failure)
        finish(NULL, NULL, failure);
    else
        etcd_transact(
            TWO(etcd_if_created_at(LOCK_KEY, 0), etcd_if_created_at(CATALOG_MARK, 0)),
            TWO(etcd_put(LOCK_KEY, "", etcd_number(reply, "ID")), etcd_delete(CATALOG_FOLDER)),
            NULL, write_batch, NULL);
}

void fleet_bootstrap(json_t *values, void (*done)(void)) {
    left = json_copy(values);
    lock = 0;
    on_done = done;
    etcd_call("lease/grant", json_pack("{s:i}", "TTL", LOCK_LIFETIME_S), on_granted, NULL);
}
