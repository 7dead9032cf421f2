/* The route about usage to bill, and the budget. */
#pragma once

#include "core/http/server/route.h"

route_handler report_usage;

/* Each returns a problem, or NULL. */
WAITS json_t *require_budget(struct tenant *tenant);
json_t *check_budget_setting(const json_t *policy);
