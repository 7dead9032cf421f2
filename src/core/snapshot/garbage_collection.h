/* When the store is collected: each owner's part after a deletion, at an expiry, and every hour.
 * That also brings the index and each tenant's stored bytes into line with the store. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Before the store is used. A session that this daemon has stored is removed unless it lives. */
void gc_configure(bool (*lives)(const char *session_id));
/* No later than that time on the wall clock. */
void gc_schedule(const char *owner, uint64_t time);
/* Finds every owner, puts each key under the current master key, and removes the data of deleted
 * keys. It repeats by itself. */
void gc_scan_owners(void);
