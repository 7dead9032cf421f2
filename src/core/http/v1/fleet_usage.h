/* How many sessions a tenant has, on all hosts. */
#pragma once

#include "core/http/server/route.h"
#include "core/tenant/tenant.h"

/* Asks the other hosts, if there are any, and then calls `then`. May call it at once. */
void usage_gather(struct request *request, route_handler *then);
struct tenant_usage {
    uint64_t sessions, paused;
};
/* On this host and on those that have answered. */
struct tenant_usage usage_of(const struct request *request, const struct tenant *tenant);
/* One that has not, or NULL. */
const char *usage_silent_host(const struct request *request);
/* What this host tells another. */
json_t *usage_answer(void);
