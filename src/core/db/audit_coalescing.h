/* Audit records that can come in floods. The first of a kind is recorded at once, and its repeats
 * are counted, for one more record each minute. Each has a "count". */
#pragma once

#include "core/db/audit.h"

/* Entries are of a kind if they are equal throughout. The caller bounds how many kinds it makes. */
void audit_coalesce(struct audit_entry entry);
void audit_coalesce_many(struct audit_entry entry, int64_t times);
/* Records the counts so far: of one session, or with NULL of all. */
void audit_flush_coalesced(const char *session);
