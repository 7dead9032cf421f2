/* The events of sessions' lifecycles on this host, which are the audit's records about them. */
#pragma once

#include "core/tenant/tenant.h"
#include "lib/json.h"

/* `note` hears of each tenant that has a new one. `began` is when the daemon did. */
void lifecycle_start(uint64_t began, void (*note)(struct tenant *tenant));

struct lifecycle_query {
    const struct tenant *tenant; /* NULL for all */
    int64_t after;               /* a record's number; or zero, and then `since` counts */
    uint64_t since;
    uint64_t patience; /* for something to read */
};

/* Gives "events" as the API shows them, their records' "numbers", and the "mark" to go on after.
 * Only if that has not moved is there nothing more for now. */
WAITS int lifecycle_read(struct lifecycle_query query, json_t **ret_page, struct failure *failure);

/* The same between hosts. */
json_t *lifecycle_question(const struct lifecycle_query *query);
WAITS int lifecycle_answer(const json_t *question, json_t **ret_page, struct failure *failure);

bool is_event_type(const char *type);
