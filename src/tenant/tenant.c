#include "tenant/tenant.h"

#include <ctype.h>
#include <search.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "store/audit.h"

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

static void adopt_row(const json_t *row) {
    const char *name = json_get_string(row, "name");
    struct tenant *tenant = look_up(name);
    if (!tenant) {
        tenant = tenant_ref(NEW(struct tenant));
        tenant->secrets = json_object();
        snprintf(tenant->name, sizeof tenant->name, "%s", name);
        if (!tsearch(tenant, &table, by_name))
            abort();
        list_append(&all, &tenant->link);
    }
    tenant->number = json_get_integer(row, "number");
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

void tenant_put(const char *name, json_t *policy, const char *actor, query_callback *callback,
                void *userdata) {
    struct transaction *transaction = transaction_new_durable();
    transaction_add_watched(transaction,
                            "INSERT INTO tenants (name, policy, created, audit_start)"
                            " VALUES (?1, ?2, ?3, coalesce((SELECT max(number) FROM audit), 0))"
                            " ON CONFLICT (name) DO UPDATE SET policy = ?2 RETURNING *",
                            json_pack("[s, O, I]", name, policy, (json_int_t)wall_now()),
                            adopt_rows);
    audit_add(transaction,
              (struct audit_entry){tenant_find(name) ? "tenant.changed" : "tenant.created", actor,
                                   name, .details = fit_for_audit(policy)});
    transaction_commit(transaction, callback, userdata);
}

static void on_deleted(void *userdata, json_t *rows, const struct failure *failure) {
    AUTO_FREE struct removal *removal = userdata;
    struct tenant *tenant = removal->tenant;
    tenant->is_leaving = !failure;
    if (!failure) {
        tdelete(tenant, &table, by_name);
        list_remove(&tenant->link);
        tenant_unref(tenant);
    }
    removal->callback(removal->userdata, rows, failure);
}

void tenant_delete(struct tenant *tenant, const char *actor, query_callback *callback,
                   void *userdata) {
    static const char *const deletions[] = {
        "DELETE FROM tenants WHERE name = ?",
        "DELETE FROM secrets WHERE tenant = ?",
        "DELETE FROM sessions WHERE tenant = ?",
        "DELETE FROM idempotency_keys WHERE tenant = ?",
    };
    struct transaction *transaction = transaction_new_durable();
    for (size_t i = 0; i < ARRAY_SIZE(deletions); i++)
        transaction_add(transaction, deletions[i], json_pack("[s]", tenant->name));
    audit_add(transaction, (struct audit_entry){"tenant.deleted", actor, tenant->name});

    struct removal *removal = NEW(struct removal);
    *removal = (struct removal){tenant, callback, userdata};
    tenant->is_leaving = true;
    transaction_commit(transaction, on_deleted, removal);
}

void tenant_flag(const char *name, json_t *flag, struct transaction *transaction) {
    transaction_add_watched(transaction, "UPDATE tenants SET flag = ?2 WHERE name = ?1 RETURNING *",
                            json_pack("[s, o?]", name, flag), adopt_rows);
}

void tenant_unflag(struct tenant *tenant, const char *actor, query_callback *callback,
                   void *userdata) {
    struct transaction *transaction = transaction_new_durable();
    tenant_flag(tenant->name, NULL, transaction);
    audit_add(transaction, (struct audit_entry){"tenant.unflagged", actor, tenant->name});
    transaction_commit(transaction, callback, userdata);
}
