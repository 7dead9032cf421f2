#include "core/fleet/bootstrap.h"

#include "core/fleet/etcd_wait.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"

#define LOCK_KEY "founder"
#define LOCK_LIFETIME_S 60
/* etcd takes 128 operations and 1.5 MiB at once. */
#define BATCH_KEYS 100
#define BATCH_BYTES (256 * KIB)

/* Takes them out of `left`. The last batch has the mark, and gives up the lock. */
static json_t *next_batch(json_t *left) {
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
    if (json_object_size(left) <= 1) {
        json_array_append_new(puts, etcd_put(CATALOG_MARK, json_get_string(left, CATALOG_MARK), 0));
        json_array_append_new(puts, etcd_delete(LOCK_KEY));
        json_object_clear(left);
    }
    return puts;
}

/* Returns the revision, or zero if it has not surely happened. */
WAITS static int64_t write_if(json_t *conditions, json_t *operations) {
    AUTO_JSON json_t *reply = etcd_await_transaction(conditions, operations, NULL, IGNORED);
    return json_get_bool(reply, "succeeded") ? etcd_revision(reply) : 0;
}

void fleet_bootstrap(json_t *values) {
    AUTO_JSON json_t *left = json_copy(values);
    int64_t lease = etcd_await_lease(LOCK_LIFETIME_S, IGNORED);
    int64_t lock =
        lease < 0
            ? 0
            : write_if(TWO(etcd_if_created_at(LOCK_KEY, 0), etcd_if_created_at(CATALOG_MARK, 0)),
                       TWO(etcd_put(LOCK_KEY, "", lease), etcd_delete(CATALOG_FOLDER)));
    while (lock && write_if(ONE(etcd_if_modified_at(LOCK_KEY, lock)), next_batch(left)))
        if (json_object_size(left) == 0) {
            log_info("this host has founded the fleet");
            return;
        }
}
