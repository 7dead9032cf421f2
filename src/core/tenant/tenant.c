#include "core/tenant/tenant.h"

#include <ctype.h>
#include <search.h>

#include "core/db/audit.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/fleet/settings.h"
#include "lib/json.h"
#include "lib/text.h"

struct removal {
    struct tenant *tenant;
    query_callback *callback;
    void *userdata;
};

static const struct tenant_defaults *defaults;
static struct link all = LIST_INITIALIZER(all);
static void *table;

static int by_name(const void *a, const void *b) {
    return strcasecmp(a, b);
}

static struct tenant *look_up(const char *name) {
    struct tenant *const *found = tfind(name, &table, by_name);
    return found ? *found : NULL;
}

static void put_in_order(struct tenant *added) {
    struct link *after = &all;
    while (after->previous != &all &&
           CONTAINER_OF(after->previous, struct tenant, link)->number > added->number)
        after = after->previous;
    list_append(after, &added->link);
}

/* A row without its number stands for a deletion. */
static void adopt_row(const json_t *row) {
    const char *name = json_get_string(row, "name");
    struct tenant *tenant = look_up(name);
    if (!json_object_get(row, "number")) {
        tenant->is_leaving = true;
        tdelete(tenant, &table, by_name);
        list_remove(&tenant->link);
        tenant_unref(tenant);
        return;
    }
    if (!tenant) {
        tenant = tenant_ref(NEW(struct tenant));
        tenant->secrets = json_object();
        tenant->webhooks = json_object();
        snprintf(tenant->name, sizeof tenant->name, "%s", name);
        if (!tsearch(tenant, &table, by_name))
            abort();
        tenant->number = json_get_integer(row, "number");
        put_in_order(tenant);
    }
    tenant->created = json_get_integer(row, "created");
    tenant->audit_start = json_get_integer(row, "audit_start");
    uint64_t budget = tenant_audit_bytes_per_day(tenant);
    json_decref(tenant->policy);
    json_decref(tenant->flag);
    tenant->policy = json_get_parsed(row, "policy");
    /* What it owes was reckoned at the old rate. */
    if (budget != tenant_audit_bytes_per_day(tenant))
        tenant->audit_bytes = (struct bucket){0};
    tenant->flag = json_get_parsed(row, "flag");
}

static void adopt_rows(json_t *rows) {
    for (size_t i = 0; i < json_array_size(rows); i++)
        adopt_row(json_array_get(rows, i));
}

int tenants_load(const struct tenant_defaults *given, struct failure *failure) {
    defaults = given;
    AUTO_JSON json_t *rows =
        database_query_now("SELECT * FROM tenants ORDER BY number", NULL, failure);
    if (!rows)
        return failure->error;
    adopt_rows(rows);
    /* One whose policy is lost must not come back with none. */
    LIST_FOR_EACH (struct tenant, tenant, &all, link)
        if (!tenant->policy)
            return fail(failure, -EBADMSG, "database: the policy of %s is damaged", tenant->name);
    return 0;
}

const struct link *tenants_all(void) {
    return &all;
}

struct tenant *tenant_find(const char *name) {
    struct tenant *tenant = name ? look_up(name) : NULL;
    return tenant && !tenant->is_leaving ? tenant : NULL;
}

bool tenant_name_is_valid(const char *name) {
    return isalnum((unsigned char)*name) && strlen(name) <= TENANT_NAME_MAX &&
           has_only(name, LOWER_CASE_AND_DIGITS "-_.");
}

struct tenant *tenant_ref(struct tenant *tenant) {
    tenant->references++;
    return tenant;
}

void tenant_unref(struct tenant *tenant) {
    if (!tenant || --tenant->references > 0)
        return;
    json_decref(tenant->policy);
    json_decref(tenant->flag);
    json_decref(tenant->secrets);
    json_decref(tenant->webhooks);
    free(tenant);
}

uint64_t tenant_audit_bytes_per_day(const struct tenant *tenant) {
    return (uint64_t)json_get_number(tenant->policy, "audit_bytes_per_day",
                                     (double)defaults->audit_bytes_per_day);
}

void tenant_charge_audit(const char *name, size_t bytes) {
    struct tenant *tenant = tenant_find(name);
    if (tenant)
        bucket_take(&tenant->audit_bytes, monotonic_now(), bytes,
                    (double)tenant_audit_bytes_per_day(tenant) * SECOND / DAY);
}

bool tenant_is_over_audit_budget(const struct tenant *tenant) {
    return bucket_wait(&tenant->audit_bytes, monotonic_now(), DAY) > 0;
}

uint64_t tenant_max_concurrent(const struct tenant *tenant) {
    return (uint64_t)json_get_number(tenant->policy, "max_concurrent",
                                     (double)defaults->max_concurrent);
}

const char *tenant_tier(const struct tenant *tenant) {
    return json_get_string(tenant->policy, "tier") ?: DEFAULT_TIER;
}

uint64_t tenant_max_paused(const struct tenant *tenant) {
    return (uint64_t)json_get_number(tenant->policy, "max_paused", (double)defaults->max_paused);
}

uint64_t tenant_snapshot_bytes(const struct tenant *tenant) {
    return (uint64_t)json_get_number(tenant->policy, "snapshot_bytes",
                                     (double)defaults->snapshot_bytes);
}

double tenant_requests_per_s(const struct tenant *tenant) {
    return json_get_number(tenant->policy, "requests_per_s", (double)defaults->requests_per_s);
}

uint64_t tenant_max_open_requests(const struct tenant *tenant) {
    return (uint64_t)json_get_number(tenant->policy, "max_open_requests",
                                     (double)defaults->max_open_requests);
}

/* A variable's value may be a secret. */
static json_t *fit_for_audit(const json_t *policy) {
    json_t *copy = json_deep_copy(policy), *value;
    json_t *env = json_object_get(json_object_get(copy, "defaults"), "env");
    const char *name;
    json_object_foreach (env, name, value)
        json_object_set_new(env, name, json_null());
    return json_pack("{s:o}", "policy", copy);
}

#define UNLESS_KEPT " AND NOT EXISTS (SELECT 1 FROM tenants WHERE name = ?1 AND number = ?2)"

/* Of a tenant with that name, unless it has that number. */
static void add_deletion(struct transaction *transaction, const char *name, json_t *kept) {
    static const char *const deletions[] = {
        "DELETE FROM secrets WHERE tenant = ?1" UNLESS_KEPT,
        "DELETE FROM webhooks WHERE tenant = ?1" UNLESS_KEPT,
        "DELETE FROM sessions WHERE tenant = ?1" UNLESS_KEPT,
        "DELETE FROM idempotency_keys WHERE tenant = ?1" UNLESS_KEPT,
        "DELETE FROM tenants WHERE name = ?1" UNLESS_KEPT " RETURNING name",
    };
    for (size_t i = 0; i < ARRAY_SIZE(deletions); i++)
        transaction_add_watched(transaction, deletions[i], json_pack("[s, O?]", name, kept),
                                adopt_rows);
}

static void apply_tenant(struct transaction *transaction, const char *name, const json_t *row) {
    json_t *number = json_object_get(row, "number");
    if (!row || json_is_integer(number))
        add_deletion(transaction, name, number);
    if (row)
        transaction_add_watched(
            transaction,
            "INSERT OR IGNORE INTO tenants (number, name, policy, created, audit_start)"
            " VALUES (?4, ?1, ?2, ?3, coalesce((SELECT max(number) FROM audit), 0))"
            " ON CONFLICT (name) DO UPDATE SET policy = ?2, created = iif(?4, ?3, created) "
            "RETURNING *",
            json_pack("[s, O, O, O]", name, json_object_get(row, "policy"),
                      json_object_get(row, "created"), number),
            adopt_rows);
}

/* `tenant` may be NULL, for a new one. */
static json_t *row_of(const struct tenant *tenant, json_t *policy) {
    return json_pack("{s:o, s:I, s:O}", "number",
                     tenant && shared_is_on() ? json_integer(tenant->number) : shared_number(),
                     "created", (json_int_t)(tenant ? tenant->created : wall_now()), "policy",
                     policy);
}

static json_t *export_tenants(void) {
    json_t *rows = json_object();
    LIST_FOR_EACH (struct tenant, tenant, &all, link)
        json_object_set_new(rows, tenant->name, row_of(tenant, tenant->policy));
    return rows;
}

const struct shared_table tenants_table = {"tenants", apply_tenant, export_tenants};

void tenant_put(const char *name, json_t *policy, const char *actor, query_callback *callback,
                void *userdata) {
    const struct tenant *tenant = tenant_find(name);
    shared_put(CHANGES({&tenants_table, name, row_of(tenant, policy)}),
               (struct audit_entry){tenant ? "tenant.changed" : "tenant.created", actor, name,
                                    .details = fit_for_audit(policy)},
               callback, userdata);
}

static void on_deleted(void *userdata, json_t *rows, const struct failure *failure) {
    AUTO_FREE struct removal *removal = userdata;
    const struct tenant *listed = look_up(removal->tenant->name);
    removal->tenant->is_leaving = !listed || listed != removal->tenant;
    tenant_unref(removal->tenant);
    removal->callback(removal->userdata, rows, failure);
}

void tenant_delete(struct tenant *tenant, const char *actor, query_callback *callback,
                   void *userdata) {
    struct removal *removal = NEW(struct removal);
    *removal = (struct removal){tenant_ref(tenant), callback, userdata};
    tenant->is_leaving = true;
    shared_put(CHANGES({&tenants_table, tenant->name, .ended_tenant = tenant->number}),
               (struct audit_entry){"tenant.deleted", actor, tenant->name}, on_deleted, removal);
}

static void apply_flag(struct transaction *transaction, const char *key, const json_t *row) {
    json_t *parameters = shared_key_parts(key);
    json_array_set(parameters, 1, json_object_get(row, "flag") ?: json_null());
    transaction_add_watched(transaction,
                            "UPDATE tenants SET flag = ?2 WHERE number = ?1 RETURNING *",
                            parameters, adopt_rows);
}

static json_t *export_flags(void) {
    json_t *rows = json_object();
    LIST_FOR_EACH (struct tenant, tenant, &all, link) {
        AUTO_FREE char *key = shared_key(tenant->number, "flag");
        if (tenant->flag)
            json_object_set_new(rows, key, json_pack("{s:O}", "flag", tenant->flag));
    }
    return rows;
}

const struct shared_table flags_table = {"flags", apply_flag, export_flags, shared_is_never_news,
                                         true};

/* This host has it even if the fleet cannot be reached. */
void tenant_flag(const struct tenant *tenant, json_t *flag, struct transaction *transaction) {
    AUTO_FREE char *key = shared_key(tenant->number, "flag");
    AUTO_JSON json_t *row = json_pack("{s:o}", "flag", flag);
    apply_flag(transaction, key, row);
    if (shared_is_on())
        shared_put(CHANGES({&flags_table, key, json_incref(row)}), (struct audit_entry){0}, NULL,
                   NULL);
}

void tenant_unflag(struct tenant *tenant, const char *actor, query_callback *callback,
                   void *userdata) {
    AUTO_FREE char *key = shared_key(tenant->number, "flag");
    shared_put(CHANGES({&flags_table, key, json_object()}),
               (struct audit_entry){"tenant.unflagged", actor, tenant->name}, callback, userdata);
}
