#include "core/db/idempotency.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/json.h"
#include "lib/list.h"
#include "lib/text.h"

/* From the birth of a fork's first child to the record of all. */
#define BIRTH_MAX HOUR

struct key_claim {
    struct link link;
    char *tenant, *key;
    char fingerprint[2 * DIGEST_BYTES + 1];
    bool must_obtain;
    key_callback *callback; /* one of these two */
    key_row_callback *looker;
    void *userdata;
};

/* In order of arrival: the first with each key has the turn. */
static struct link claims = LIST_INITIALIZER(claims);

static void (*obtain)(const char *tenant, const char *key, key_row_callback *callback,
                      void *userdata);

static struct key_claim *first_with_key(const char *tenant, const char *key) {
    LIST_FOR_EACH (struct key_claim, claim, &claims, link)
        if (equal(claim->key, key) && equal(claim->tenant, tenant))
            return claim;
    return NULL;
}

static void on_row(void *userdata, json_t *row, const struct failure *failure) {
    struct key_claim *claim = userdata;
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

static void on_lookup(void *userdata, json_t *rows, const struct failure *failure) {
    struct key_claim *claim = userdata;
    json_t *row = json_array_get(rows, 0);
    if (claim->looker) {
        claim->looker(claim->userdata, row, failure);
        idempotency_release(claim);
    } else if (!failure && !row && claim->must_obtain) {
        obtain(claim->tenant, claim->key, on_row, claim);
    } else {
        on_row(claim, row, failure);
    }
}

static void take_turn(struct key_claim *claim) {
    database_query(
        "SELECT * FROM idempotency_keys"
        " WHERE tenant = ? AND key = ? AND created > ?",
        json_pack("[s, s, I]", claim->tenant, claim->key, (json_int_t)(wall_now() - KEY_LIFETIME)),
        on_lookup, claim);
}

static void queue(const char *tenant, const char *key, const struct key_claim *given) {
    struct key_claim *claim = NEW(struct key_claim);
    *claim = *given;
    claim->tenant = copy_string(tenant);
    claim->key = copy_string(key);
    list_append(&claims, &claim->link);
    if (first_with_key(tenant, key) == claim)
        take_turn(claim);
}

void idempotency_claim(const char *tenant, const char *key, const struct digest *fingerprint,
                       bool is_shared, key_callback *callback, void *userdata) {
    struct key_claim claim = {
        .must_obtain = is_shared && obtain, .callback = callback, .userdata = userdata};
    format_hex(claim.fingerprint, fingerprint, sizeof *fingerprint);
    queue(tenant, key, &claim);
}

void idempotency_look_up(const char *tenant, const char *key, key_row_callback *callback,
                         void *userdata) {
    queue(tenant, key, &(struct key_claim){.looker = callback, .userdata = userdata});
}

void idempotency_share(void (*given)(const char *tenant, const char *key,
                                     key_row_callback *callback, void *userdata)) {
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
        take_turn(next);
    free(claim->tenant);
    free(claim->key);
    free(claim);
}

void idempotency_forget_old(void) {
    database_query("DELETE FROM idempotency_keys WHERE created <= ?",
                   json_pack("[I]", (json_int_t)(cautious_now() - KEY_LIFETIME)), NULL, NULL);
}
