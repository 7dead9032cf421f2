/* How many sessions a tenant has, on all hosts. */
#pragma once

#include "core/tenant/tenant.h"

/* The answers of the other hosts, or NULL if this host is in no fleet. */
WAITS json_t *usage_gather(void);
struct tenant_usage {
    uint64_t sessions, paused;
};
/* On this host and on those that have answered. */
struct tenant_usage usage_of(json_t *answers, const struct tenant *tenant);
/* One that has not, or NULL. */
const char *usage_silent_host(json_t *answers);
/* What this host tells another. */
json_t *usage_answer(void);
