/* What an admin has blocked for every session: domains, with all below them, and ranges of
 * addresses. */
#pragma once

#include "core/db/database.h"

#define BLOCKED_RANGES_MAX 1000
#define BLOCKED_MAX 100000

int blocklist_load(struct failure *failure);
/* From an entry as people write it. NULL if it is neither a domain nor a range. */
json_t *blocklist_parse(const char *written);
bool blocklist_has_room(const char *entry);

/* A name, or an address. */
bool blocklist_blocks(const char *host);
/* The ranges, as an array; and every entry with its rising number, as an object. */
json_t *blocklist_ranges(void);
json_t *blocklist_entries(void);

/* It is audited, and has changed by the time of the callback, unless that has a failure. */
void blocklist_set(const char *entry, bool is_blocked, const char *actor, query_callback *callback,
                   void *userdata);
