/* This host, as a member of its fleet. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

/* At start-up, before the tables are loaded. */
int host_load_fleet(struct failure *failure);
/* Once the tables are loaded and the sessions recovered. It joins in the background.
 */
int host_join_fleet(struct failure *failure);
/* What the fleet is told of it: what lasts, and what changes. */
json_t *host_record(void);
json_t *host_report(void);
