#include "store/idempotency.h"

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/text.h"

#define KEY_LIFETIME DAY

struct key_claim {
    struct link link;
    char *tenant, *key;
    char fingerprint[2 * DIGEST_BYTES + 1];
    key_callback *callback;
    void *userdata;
};

/* In order of arrival: the first with each key has the turn. */
static struct link claims = LIST_INITIALIZER(claims);

static struct key_claim *first_with_key(const char *tenant, const char *key) {
    LIST_FOR_EACH (struct key_claim, claim, &claims, link)
        if (equal(claim->key, key) && equal(claim->tenant, tenant))
            return claim;
    return NULL;
}

static void on_lookup(void *userdata, json_t *rows, const struct failure *failure) {
    struct key_claim *claim = userdata;
    const json_t *row = json_array_get(rows, 0);
    if (!failure && !row) {
        claim->callback(claim->userdata, claim, NULL, NULL);
        return;
    }

    struct failure conflict;
    AUTO_JSON json_t *result = NULL;
    if (equal(json_get_string(row, "fingerprint"), claim->fingerprint))
        result = json_loads(json_get_string(row, "result"), 0, NULL);
    if (!result && !failure) {
        fail(&conflict, -EEXIST,
             "this Idempotency-Key was used for a different request; use a new key");
        failure = &conflict;
    }
    claim->callback(claim->userdata, NULL, result, failure);
    idempotency_release(claim);
}

static void take_turn(struct key_claim *claim) {
    database_query(
        "SELECT fingerprint, result FROM idempotency_keys"
        " WHERE tenant = ? AND key = ? AND created > ?",
        json_pack("[s, s, I]", claim->tenant, claim->key, (json_int_t)(wall_now() - KEY_LIFETIME)),
        on_lookup, claim);
}

void idempotency_claim(const char *tenant, const char *key, const struct digest *fingerprint,
                       key_callback *callback, void *userdata) {
    struct key_claim *claim = NEW(struct key_claim);
    *claim = (struct key_claim){.tenant = copy_string(tenant),
                                .key = copy_string(key),
                                .callback = callback,
                                .userdata = userdata};
    format_hex(claim->fingerprint, fingerprint, sizeof *fingerprint);
    list_append(&claims, &claim->link);
    if (first_with_key(tenant, key) == claim)
        take_turn(claim);
}

void idempotency_record(struct key_claim *claim, json_t *result, struct transaction *transaction) {
    transaction_add(transaction, "INSERT OR REPLACE INTO idempotency_keys VALUES (?, ?, ?, ?, ?)",
                    json_pack("[s, s, s, O, I]", claim->tenant, claim->key, claim->fingerprint,
                              result, (json_int_t)wall_now()));
}

void idempotency_release(struct key_claim *claim) {
    if (!claim)
        return;
    list_remove(&claim->link);
    struct key_claim *next = first_with_key(claim->tenant, claim->key);
    if (next)
        take_turn(next);
    free(claim->tenant);
    free(claim->key);
    free(claim);
}

void idempotency_forget_old(void) {
    database_query("DELETE FROM idempotency_keys WHERE created <= ?",
                   json_pack("[I]", (json_int_t)(cautious_now() - KEY_LIFETIME)), NULL, NULL);
}
