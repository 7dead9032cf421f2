/* Removing from the store what has expired, and what nothing needs: chunk_store.h says why that is
 * safe beside other users. It may stop at any point and loses nothing. Every call blocks. */
#pragma once

#include "lib/json.h"
#include "services/storage/chunk_store.h"

/* One owner's, kept from each round to the next. Starts zeroed. */
struct sweep {
    struct object_name announcement; /* empty unless a round is waiting for marks to go */
    uint64_t announced;
    struct buffer doomed;
    json_t *marks;

    /* What the last round found. */
    json_t
        *snapshots; /* by id: its header's "summary" and "expires_us", or null if it is damaged */
    json_t *paused; /* by name, the id of each session that this daemon stored */
    uint64_t bytes, next_expiry;
};

/* If it leaves an announcement, another round must follow soon. */
int sweep_run(struct sweep *sweep, const char *owner, struct failure *failure);
void sweep_free(struct sweep *sweep);

/* Removes the data of deleted keys. Returns how many must wait for another try. */
int shredded_collect(struct failure *failure);
