/* Audit records that can come in floods. The first of a kind is recorded at once, and its repeats
 * are counted, for one more record each minute. Each has a "count". */
#pragma once

#include "core/db/audit.h"

/* Entries are of a kind if they are equal throughout. The caller bounds how many kinds it makes. */
void tally_add(struct audit_entry entry);
void tally_add_many(struct audit_entry entry, int64_t times);
/* Records the counts so far: of one session, or with NULL of all. */
void tallies_flush(const char *session);
