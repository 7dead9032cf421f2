#include "core/tenant/webhook.h"

#include "core/db/sealing.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"

static void (*on_changed)(struct tenant *tenant, const char *name);

static char *owner_of(const char *tenant, const char *name) {
    return format_string("webhook %s/%s", tenant, name);
}

/* A row without its sealed part stands for a deletion. */
static void adopt_rows(json_t *rows) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *name = json_get_string(row, "name"), *sealed = json_get_string(row, "sealed");
        struct tenant *tenant = tenant_find(json_get_string(row, "tenant"));
        if (!tenant)
            continue;
        AUTO_FREE char *owner = owner_of(tenant->name, name);
        json_t *webhook = unseal_secret(sealed, owner);
        json_copy_members(webhook, row, "delivered");
        json_object_del(tenant->webhooks, name);
        if (sealed && json_object_set_new(tenant->webhooks, name, webhook) < 0)
            log_error("the webhook %s/%s cannot be opened with this key. Put it again",
                      tenant->name, name);
        if (on_changed)
            on_changed(tenant, name);
    }
}

int webhooks_load(void (*changed)(struct tenant *tenant, const char *name),
                  struct failure *failure) {
    AUTO_JSON json_t *rows = database_query_now("SELECT * FROM webhooks", NULL, failure);
    adopt_rows(rows);
    on_changed = changed;
    return rows ? 0 : failure->error;
}

void webhook_note_delivered(const struct tenant *tenant, const char *name, int64_t number) {
    json_object_set_new(json_object_get(tenant->webhooks, name), "delivered", json_integer(number));
    database_query("UPDATE webhooks SET delivered = ?3 WHERE tenant = ?1 AND name = ?2",
                   json_pack("[s, s, I]", tenant->name, name, (json_int_t)number), NULL, NULL);
}

static void apply(struct transaction *transaction, const char *key, const json_t *row) {
    json_t *parameters = shared_key_parts(key);
    if (row) {
        AUTO_FREE char *owner = owner_of(json_get_string(row, "tenant"),
                                         json_string_value(json_array_get(parameters, 1)));
        json_array_append_new(parameters, seal_secret(json_object_get(row, "webhook"), owner));
    }
    transaction_add_watched(
        transaction,
        row ? "INSERT INTO webhooks (tenant, name, sealed) SELECT name, ?2, ?3 FROM tenants"
              " WHERE number = ?1 ON CONFLICT DO UPDATE SET sealed = ?3 RETURNING *"
            : "DELETE FROM webhooks WHERE tenant = (SELECT name FROM tenants WHERE number = ?1)"
              " AND name = ?2 RETURNING tenant, name",
        parameters, adopt_rows);
}

static json_t *row_of(const struct tenant *tenant, const json_t *webhook) {
    json_t *shared = json_object();
    json_copy_members(shared, webhook, "url secret created types");
    return json_pack("{s:s, s:o}", "tenant", tenant->name, "webhook", shared);
}

static json_t *export(void) {
    json_t *rows = json_object(), *webhook;
    const char *name;
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link) {
        json_object_foreach (tenant->webhooks, name, webhook) {
            AUTO_FREE char *key = shared_key(tenant->number, name);
            json_object_set_new(rows, key, row_of(tenant, webhook));
        }
    }
    return rows;
}

const struct shared_table webhooks_table = {"webhooks", apply, export, .is_per_tenant = true};

void webhook_put(const struct tenant *tenant, const char *name, json_t *webhook, const char *host,
                 const char *actor, query_callback *callback, void *userdata) {
    AUTO_FREE char *key = shared_key(tenant->number, name);
    shared_put(CHANGES({&webhooks_table, key, row_of(tenant, webhook)}),
               (struct audit_entry){"webhook.put", actor, tenant->name,
                                    .details = json_pack("{s:s, s:s}", "name", name, "host", host)},
               callback, userdata);
}

void webhook_delete(const struct tenant *tenant, const char *name, const char *actor,
                    query_callback *callback, void *userdata) {
    AUTO_FREE char *key = shared_key(tenant->number, name);
    shared_put(CHANGES({&webhooks_table, key}),
               (struct audit_entry){"webhook.deleted", actor, tenant->name,
                                    .details = json_pack("{s:s}", "name", name)},
               callback, userdata);
}
