/* Each owner's key, which lies in the store under the master key. An owner is a tenant,
 * BASES_OWNER, or one that the core names for its artifacts. None is kept in memory, so a deletion
 * by any daemon counts at once. Every call blocks. */
#pragma once

#include <stdbool.h>

#include "lib/envelope.h"

/* No tenant's name begins so. */
#define BASES_OWNER "_bases"
#define KEYS_FOLDER "keys"
/* OWNER.KEY_ID: a key that was deleted, and whose data is yet to be. */
#define SHREDDED_FOLDER "shredded"

/* Fails with -ENOENT if it has none, and with -ENOKEY if no master key opens it. */
int key_find(const char *owner, struct store_key *ret_key, struct failure *failure);
int key_find_or_make(const char *owner, struct store_key *ret_key, struct failure *failure);

/* Puts it under the current master key. Returns 1 if it was under another. */
int key_rewrap(const char *owner, struct failure *failure);

/* Having none is no failure. With `id`, only that one goes. */
int key_shred(const char *owner, const char *id, struct failure *failure);
