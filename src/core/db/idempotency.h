/* Idempotency keys. Requests with one key run one at a time: the first does the work, and each
 * later one gets its result, or takes its place if it was refused. */
#pragma once

#include "core/db/database.h"
#include "lib/clock.h"
#include "lib/digest.h"

#define KEY_LIFETIME DAY

struct key_claim;

/* Waits for the earlier requests with that key. Then it gives either the right to do the work, or
 * the result of having done it. Fails with -EEXIST if the key was used for another request, which
 * `fingerprint` tells. A key that `is_shared` holds for the whole fleet. */
WAITS int idempotency_claim(const char *tenant, const char *key, const struct digest *fingerprint,
                            bool is_shared, struct key_claim **ret_claim, json_t **ret_result,
                            struct failure *failure);

/* Uses the key up, if the transaction succeeds. Release the claim only once that is committed. */
void idempotency_record(struct key_claim *claim, json_t *result, struct transaction *transaction);
/* Ends a claim, and lets the next one in. Safe on NULL. */
void idempotency_release(struct key_claim *claim);

void idempotency_forget_old(void);

/* Gives a key's row, or NULL. A row has its "tenant", "key", "fingerprint", "result" as text, and
 * when it was "created". */
typedef WAITS int key_finder(const char *tenant, const char *key, json_t **ret_row,
                             struct failure *failure);

/* For a shared key that this host has no row of. It gives another host's row; or none, and then no
 * other host does the work until it has asked this one, by the second function. */
void idempotency_share(key_finder *obtain);
/* This host's row, once the claims that came before have ended. */
key_finder idempotency_look_up;
/* The rows of the create or the fork that made that session at that time. */
void idempotency_find_makers(const char *session, uint64_t created, query_callback *callback,
                             void *userdata);
void idempotency_forget_all(void);
