/* Tenants and their policies. All are in memory, and change there only once the database has. */
#pragma once

#include "core/db/database.h"
#include "core/db/shared.h"
#include "lib/bucket.h"
#include "lib/list.h"
#include "lib/wait.h"

#define DEFAULT_TENANT "default"
#define TENANT_NAME_MAX 63

/* For a policy that does not say. */
struct tenant_defaults {
    uint64_t max_concurrent, requests_per_s, max_open_requests, audit_bytes_per_day;
    uint64_t max_paused, snapshot_bytes;
};

enum resource {
    RESOURCE_SESSIONS,
    RESOURCE_VCPUS,
    RESOURCE_MEMORY,
    RESOURCE_DISK,
    RESOURCE_COUNT,
};

struct resources {
    uint64_t of[RESOURCE_COUNT];
};

/* Counts what happens within a span of time that begins with the first of them. */
struct streak {
    uint64_t began, count;
};

/* What it has cost this month, in the whole fleet. */
struct spending {
    double cost;
    uint64_t month;       /* its first day */
    uint64_t measured_at; /* zero: never */
    struct semaphore measuring;
};

struct tenant {
    char name[TENANT_NAME_MAX + 1]; /* first, so that a name can stand for a tenant in a search */
    struct link link;
    unsigned references;
    int64_t number; /* a later tenant of the same name has another */
    uint64_t created, audit_start;
    json_t *policy;             /* as it was given, without defaults */
    json_t *flag;               /* why it awaits a review, or NULL */
    json_t *secrets, *webhooks; /* by name */
    bool is_leaving;

    struct resources held;           /* by its sessions, live or starting */
    struct quota_lease *quota_lease; /* of its limit, in a fleet */
    uint64_t paused;                 /* sessions, which `held` does not count as such */
    uint64_t stored_bytes;           /* as mayfly-storage last said */
    uint64_t body_bytes;             /* being read */
    unsigned starts, requests_open;
    bool is_putting_volume;
    struct semaphore volume_changes, volume_helpers; /* one of each at a time */
    struct bucket requests, audit_bytes;
    struct streak fatal_hits; /* of a limit, by any of its sessions */
    bool has_new_size;        /* which the table of usage has yet to get */
    struct spending spending;
    struct semaphore putting_webhook;
    uint64_t metered_day, metered_stored_bytes; /* the most that the table of usage has for it */
    unsigned event_streams;
};

extern const struct shared_table tenants_table, flags_table;

int tenants_load(const struct tenant_defaults *defaults, struct failure *failure);
/* In order of their numbers. */
const struct link *tenants_all(void);
/* In any letter case. NULL if there is none. */
struct tenant *tenant_find(const char *name);
bool tenant_name_is_valid(const char *name);

struct tenant *tenant_ref(struct tenant *tenant);
void tenant_unref(struct tenant *tenant);

static inline uint64_t tenant_sessions(const struct tenant *tenant) {
    return tenant->held.of[RESOURCE_SESSIONS];
}

uint64_t tenant_audit_bytes_per_day(const struct tenant *tenant);
void tenant_charge_audit(const char *name, size_t bytes);
/* Whether its records have run a whole day ahead of that. */
bool tenant_is_over_audit_budget(const struct tenant *tenant);
uint64_t tenant_max_concurrent(const struct tenant *tenant);
const char *tenant_tier(const struct tenant *tenant);
uint64_t tenant_max_paused(const struct tenant *tenant);
uint64_t tenant_snapshot_bytes(const struct tenant *tenant);
double tenant_requests_per_s(const struct tenant *tenant);
uint64_t tenant_max_open_requests(const struct tenant *tenant);

/* Each of these is audited. The policy has been checked, and stays the caller's. */
void tenant_put(const char *name, json_t *policy, const char *actor, query_callback *callback,
                void *userdata);
/* It has no sessions. Its ended ones and its idempotency keys go with it. */
void tenant_delete(struct tenant *tenant, const char *actor, query_callback *callback,
                   void *userdata);
void tenant_unflag(struct tenant *tenant, const char *actor, query_callback *callback,
                   void *userdata);
/* As part of the caller's own audited transaction. Takes the reference to `flag`. */
void tenant_flag(const struct tenant *tenant, json_t *flag, struct transaction *transaction);
