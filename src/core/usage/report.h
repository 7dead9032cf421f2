/* Usage on all hosts, and tenants' budgets. core/usage/table.h says what a question has. */
#pragma once

#include "core/tenant/tenant.h"
#include "lib/json.h"

/* The day on which the month begins that is `later` months after that day's. */
uint64_t first_day_of_month(uint64_t day, int later);

/* With "items", "total", and in a fleet the hosts that are "unanswered", whose figures are those of
 * their last export. With `csv`, the items go there too. Fails with -E2BIG, or as the store does.
 */
WAITS int usage_report(const json_t *question, json_t **ret_report, struct buffer *csv,
                       struct failure *failure);
/* This host's part, for another. */
WAITS int usage_part(const json_t *question, json_t **ret_part, struct failure *failure);

/* Fails with -EDQUOT if the tenant has a monthly budget, and has spent it. */
WAITS int budget_check(struct tenant *tenant, struct failure *failure);
