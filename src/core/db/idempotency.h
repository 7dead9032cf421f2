/* Idempotency keys. Requests with one key take turns: the first does the work, and each later one
 * gets its result, or takes its place if it was refused. */
#pragma once

#include "core/db/database.h"
#include "lib/clock.h"
#include "lib/digest.h"

#define KEY_LIFETIME DAY

struct key_claim;

/* Exactly one of the three is set: the right to do the work, the result of having done it, or a
 * failure, which is -EEXIST if the key was used for another request. */
typedef void key_callback(void *userdata, struct key_claim *claim, json_t *result,
                          const struct failure *failure);

/* `fingerprint` stands for the request. One that `is_shared` holds for the whole fleet. */
void idempotency_claim(const char *tenant, const char *key, const struct digest *fingerprint,
                       bool is_shared, key_callback *callback, void *userdata);

/* Uses the key up, if the transaction succeeds. Release the claim only once that is committed. */
void idempotency_record(struct key_claim *claim, json_t *result, struct transaction *transaction);
/* Ends a claim, and gives the next its turn. Safe on NULL. */
void idempotency_release(struct key_claim *claim);

void idempotency_forget_old(void);

/* A key's row has its "tenant", "key", "fingerprint", "result" as text, and when it was "created".
 */
typedef void key_row_callback(void *userdata, json_t *row, const struct failure *failure);

/* For a shared key that this host has no row of. It gives another host's row; or none, and then no
 * other host does the work until it has asked this one, by the second function. */
void idempotency_share(void (*obtain)(const char *tenant, const char *key,
                                      key_row_callback *callback, void *userdata));
/* This host's row, or NULL, once the claims that came before have ended. */
void idempotency_look_up(const char *tenant, const char *key, key_row_callback *callback,
                         void *userdata);
/* The rows of the create or the fork that made that session at that time. */
void idempotency_find_makers(const char *session, uint64_t created, query_callback *callback,
                             void *userdata);
void idempotency_forget_all(void);
