/* Where a session is, once it has been in the store. Any other is on the host that its id names.
 *
 * An ownership has the "host" that owns the session, an "epoch" that rises with each new owner, and
 * whether it is "parked": wholly in the store, with its record in etcd. Only a parked session can
 * be taken, and its owner must unpark it before it runs. Both compare and swap, so it never runs
 * twice. An ended one has "ended", the reason, and "ended_us". */
#pragma once

#include "lib/fleet/etcd.h"
#include "lib/task.h"

void ownerships_start(void);
bool ownerships_are_known(void);
/* An etcd that was restored has old ownerships. So after each fresh read, the sessions' owners get
 * the length of a lease to correct them. Returns whether that has passed. */
bool ownerships_have_settled(void);
/* By id. Each also has the "revision" at which it was written. */
json_t *ownerships_all(void);
/* NULL if it has none. */
const json_t *ownership_of(const char *id);
/* The host that owns it, to free. */
char *ownership_host(const char *id);
bool ownership_is_elsewhere(const char *id);

/* Replaces the ownership that has that revision, or fails with -ESTALE and learns what it is now.
 * Takes `ownership`, which is NULL to remove it. An ownership that is not parked loses its record;
 * one that is keeps it, unless `record` is given. */
WAITS int ownership_swap(const char *id, int64_t revision, json_t *ownership, const json_t *record,
                         struct failure *failure);
/* Returns the parked session's record, or NULL. Either way it brings the ownership up to date. */
WAITS json_t *ownership_read_record(const char *id, struct failure *failure);

/* Notes the end of a session that has an ownership on this host. It does nothing to any other. */
void ownership_end(const char *id, const char *reason);
/* The same, on whichever host it is. */
WAITS int ownership_mark_ended(const char *id, const char *reason, struct failure *failure);
