#include "core/db/idempotency.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/json.h"
#include "lib/list.h"
#include "lib/text.h"
#include "lib/wait.h"

/* From the birth of a fork's first child to the record of all. */
#define BIRTH_MAX HOUR

struct key_claim {
    struct link link;
    char *tenant, *key;
    char fingerprint[2 * DIGEST_BYTES + 1];
    struct future is_first;
};

/* In the order in which they came. Of those with one key, only the first may work. */
static struct link claims = LIST_INITIALIZER(claims);
static key_finder *obtain;

static struct key_claim *first_with_key(const char *tenant, const char *key) {
    LIST_FOR_EACH (struct key_claim, claim, &claims, link)
        if (equal(claim->key, key) && equal(claim->tenant, tenant))
            return claim;
    return NULL;
}

/* It must be released after a failure too. */
WAITS static int begin_claim(const char *tenant, const char *key, struct key_claim **ret_claim,
                             json_t **ret_row, struct failure *failure) {
    struct key_claim *claim = *ret_claim = NEW(struct key_claim);
    *claim = (struct key_claim){.tenant = copy_string(tenant), .key = copy_string(key)};
    list_append(&claims, &claim->link);
    if (first_with_key(tenant, key) != claim)
        future_take(&claim->is_first, NULL, IGNORED);
    AUTO_JSON json_t *rows = NULL;
    int result = AWAIT(
        &rows, failure, database_query,
        "SELECT * FROM idempotency_keys WHERE tenant = ? AND key = ? AND created > ?",
        json_pack("[s, s, I]", claim->tenant, claim->key, (json_int_t)(wall_now() - KEY_LIFETIME)));
    *ret_row = json_incref(json_array_get(rows, 0));
    return result;
}

int idempotency_claim(const char *tenant, const char *key, const struct digest *fingerprint,
                      bool is_shared, struct key_claim **ret_claim, json_t **ret_result,
                      struct failure *failure) {
    struct key_claim *claim;
    AUTO_JSON json_t *row = NULL;
    int result = begin_claim(tenant, key, &claim, &row, failure);
    format_hex(claim->fingerprint, fingerprint, sizeof *fingerprint);
    if (result == 0 && !row && is_shared && obtain)
        result = obtain(claim->tenant, claim->key, &row, failure);
    if (result == 0 && !row) {
        *ret_claim = claim;
        return 0;
    }
    bool is_same = equal(json_get_string(row, "fingerprint"), claim->fingerprint);
    idempotency_release(claim);
    if (result < 0 || (is_same && (*ret_result = json_get_parsed(row, "result"))))
        return result;
    return fail(failure, -EEXIST,
                "this Idempotency-Key was used for a different request; use a new key");
}

int idempotency_look_up(const char *tenant, const char *key, json_t **ret_row,
                        struct failure *failure) {
    struct key_claim *claim;
    int result = begin_claim(tenant, key, &claim, ret_row, failure);
    idempotency_release(claim);
    return result;
}

void idempotency_share(key_finder *given) {
    obtain = given;
}

void idempotency_find_makers(const char *session, uint64_t created, query_callback *callback,
                             void *userdata) {
    database_search(NULL,
                    "SELECT * FROM idempotency_keys WHERE created BETWEEN ?2 AND ?3"
                    " AND instr(result, '\"id\":\"' || ?1)",
                    json_pack("[s, I, I]", session, (json_int_t)created,
                              (json_int_t)created + (json_int_t)BIRTH_MAX),
                    callback, userdata);
}

void idempotency_forget_all(void) {
    database_query("DELETE FROM idempotency_keys", NULL, NULL, NULL);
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
        future_set(&next->is_first, NULL);
    free(claim->tenant);
    free(claim->key);
    free(claim);
}

void idempotency_forget_old(void) {
    database_query("DELETE FROM idempotency_keys WHERE created <= ?",
                   json_pack("[I]", (json_int_t)(cautious_now() - KEY_LIFETIME)), NULL, NULL);
}
