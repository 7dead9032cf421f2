/* This host's table of usage. core/session/metering.c adds the sessions to it.
 *
 * A question has "by", the days "from" and "to", and perhaps the "tenants" to keep to: an array of
 * [name, number], in which a null number stands for every tenant that has had the name. */
#pragma once

#include "core/tenant/tenant.h"

#define USAGE_RETENTION_DAYS 400
#define USAGE_ROWS_MAX 100000

/* From here on, what tenants store is measured, and old rows are removed. */
void usage_table_start(void);

/* Its own rows, brought up to date first. Fails with -E2BIG. */
WAITS int usage_read(const json_t *question, json_t **ret_rows, struct failure *failure);
/* Those that it has copied from other hosts, but not from the ones whose ids `spared` lists. */
WAITS int usage_read_copies(const json_t *question, json_t *spared, json_t **ret_rows,
                            struct failure *failure);
