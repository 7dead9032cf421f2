/* Idempotency keys. Requests with one key take turns: the first does the work, and each later one
 * gets its result, or takes its place if it was refused. */
#pragma once

#include "base/digest.h"
#include "store/database.h"

struct key_claim;

/* Exactly one of the three is set: the right to do the work, the result of having done it, or a
 * failure, which is -EEXIST if the key was used for another request. */
typedef void key_callback(void *userdata, struct key_claim *claim, json_t *result,
                          const struct failure *failure);

/* `fingerprint` stands for the request. */
void idempotency_claim(const char *tenant, const char *key, const struct digest *fingerprint,
                       key_callback *callback, void *userdata);

/* Uses the key up, if the transaction succeeds. Release the claim only once that is committed. */
void idempotency_record(struct key_claim *claim, json_t *result, struct transaction *transaction);
/* Ends a claim, and gives the next its turn. Safe on NULL. */
void idempotency_release(struct key_claim *claim);

void idempotency_forget_old(void);
