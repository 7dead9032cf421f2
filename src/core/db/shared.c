#include "core/db/shared.h"

#include <stdlib.h>

#include "lib/allocate.h"
#include "lib/clock.h"

static const struct sharing *sharing;

void shared_configure(const struct sharing *given) {
    sharing = given;
}

bool shared_is_on(void) {
    return sharing != NULL;
}

const char *shared_zone(void) {
    return sharing ? sharing->zone : "";
}

json_t *shared_get(const struct shared_table *table, const char *key) {
    return sharing ? sharing->get(table, key) : NULL;
}

json_t *shared_number(void) {
    return sharing ? json_integer((json_int_t)wall_now()) : json_null();
}

void shared_put(const struct shared_change *changes, struct audit_entry entry,
                query_callback *callback, void *userdata) {
    struct transaction *transaction = transaction_new_durable();
    for (const struct shared_change *change = changes; !sharing && change->table; change++)
        change->table->apply(transaction, change->key, change->row);
    if (entry.kind)
        audit_add(transaction, entry);
    if (sharing) {
        sharing->put(changes, transaction, callback, userdata);
    } else {
        /* If this host was in a fleet, it has now parted from it. */
        transaction_add(transaction, "DELETE FROM fleet", NULL);
        transaction_commit(transaction, callback, userdata);
    }
    for (; changes->table; changes++)
        json_decref(changes->row);
}

void shared_tell(const struct shared_change *change) {
    if (sharing)
        sharing->tell(change);
    json_decref(change->row);
}

char *shared_key(int64_t tenant, const char *name) {
    return format_string("%ld/%s", tenant, name);
}

json_t *shared_key_parts(const char *key) {
    char *rest;
    json_int_t tenant = strtoll(key, &rest, 10);
    return json_pack("[I, s]", tenant, rest + (*rest == '/'));
}

bool shared_is_never_news(const json_t *own, const json_t *shared) {
    return false;
}
