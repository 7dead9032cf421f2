/* Follows the audit's hash chain, record by record. */
#pragma once

#include "lib/digest.h"
#include "lib/failure.h"
#include "lib/json.h"

/* Starts zeroed. */
struct chain_check {
    int64_t first, last;
    struct digest_text last_hash;
    /* The oldest record, if others came before it, until a record of their pruning vouches for it.
     */
    json_t *unanchored;
    /* Optional: a record that the chain is known to have had, from a copy kept elsewhere. */
    int64_t known;
    const char *known_hash;
};

/* Both fail with -EBADMSG, and say at which record. */
int chain_check_add(struct chain_check *check, json_t *record, struct failure *failure);
int chain_check_end(struct chain_check *check, struct failure *failure);
