#include "core/tenant/secret.h"

#include <ctype.h>

#include "core/db/audit.h"
#include "core/db/sealing.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/text.h"
#include "lib/workers.h"
#include "mayfly/egress_protocol.h"

#define REFRESH_PERIOD SECOND

static char *const *folder_setting;
static void (*on_changed)(const struct tenant *tenant);

/* While a worker has them: the folder, and each file's name with its value; null if it is gone, and
 * false if it holds none for now. */
static struct {
    struct job job;
    struct timer timer;
    char *folder;
    json_t *values;
} refresh;

json_t *secret_value_of(const char *text, size_t size, struct failure *failure) {
    for (; size > 0 && isspace((unsigned char)*text); size--)
        text++;
    while (size > 0 && isspace((unsigned char)text[size - 1]))
        size--;
    bool is_fit = size > 0 && size <= SECRET_BYTES_MAX;
    for (size_t i = 0; i < size; i++)
        is_fit &= !iscntrl((unsigned char)text[i]);
    json_t *value = is_fit ? json_stringn(text, size) : NULL;
    if (!value)
        fail(failure, -EINVAL, "a secret's value is one line of text, of 1 to %d bytes",
             SECRET_BYTES_MAX);
    return value;
}

json_t *secret_read_file(const char *folder, const char *name, struct failure *failure) {
    AUTO_FREE char *path = format_string("%s/%s", folder, name);
    AUTO_BUFFER struct buffer text = {0};
    int result = *folder ? read_file(path, 2 * SECRET_BYTES_MAX, &text) : -ENOENT;
    if (result < 0) {
        fail_because(failure, result, "cannot read %s in [egress] secrets_dir", name);
        return NULL;
    }
    const char *start = after_prefix(text.data, "\xef\xbb\xbf") ?: text.data;
    return secret_value_of(start, text.data + text.size - start, failure);
}

json_t *secret_fill(const struct tenant *tenant, const char *value, struct failure *failure) {
    static const char opening[] = "${e2b.secrets.";
    AUTO_BUFFER struct buffer text = {0};
    for (const char *start, *end; text.size <= SECRET_BYTES_MAX &&
                                  (start = strstr(value, opening)) && (end = strchr(start, '}'));
         value = end + 1) {
        const char *given = start + strlen(opening);
        AUTO_FREE char *name =
            lower_case(format_string(FILLER_PREFIX "%.*s", (int)(end - given), given));
        const char *filler = json_get_string(json_object_get(tenant->secrets, name), "value");
        if (!filler) {
            fail(failure, -ENOENT, "there is no secret \"%.80s\"", name + strlen(FILLER_PREFIX));
            return NULL;
        }
        buffer_printf(&text, "%.*s%s", (int)(start - value), value, filler);
    }
    buffer_printf(&text, "%s", value);
    return secret_value_of(text.data, text.size, failure);
}

json_t *secret_describe(const json_t *secret) {
    json_t *description = json_deep_copy(secret);
    json_object_del(description, "value");
    return description;
}

static void read_files(struct job *job) {
    const char *name;
    json_t *value;
    struct failure failure;
    json_object_foreach (refresh.values, name, value)
        json_object_set_new(refresh.values, name,
                            secret_read_file(refresh.folder, name, &failure)
                                ?: failure.error == -ENOENT ? json_null()
                                                            : json_false());
}

/* Returns whether any has changed. */
static bool take_values(const struct tenant *tenant) {
    bool has_changed = false;
    const char *name;
    json_t *secret;
    json_object_foreach (tenant->secrets, name, secret) {
        json_t *value = json_object_get(refresh.values, json_get_string(secret, "file") ?: "");
        if (!value || json_is_false(value) || json_equal(value, json_object_get(secret, "value")))
            continue;
        if (json_is_null(value))
            log_warning("the file of the secret %s/%s has gone, and with it the value",
                        tenant->name, name);
        json_object_set(secret, "value", value);
        has_changed = true;
    }
    return has_changed;
}

static void begin_refresh(struct timer *timer);

static void on_files_read(struct job *job) {
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link)
        if (take_values(tenant))
            on_changed(tenant);
    free(refresh.folder);
    json_decref(refresh.values);
    refresh.values = NULL;
    timer_start(&refresh.timer, REFRESH_PERIOD, begin_refresh);
}

static void begin_refresh(struct timer *timer) {
    AUTO_JSON json_t *values = json_object();
    const char *name;
    json_t *secret;
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link)
        json_object_foreach (tenant->secrets, name, secret)
            json_object_set_new(values, json_get_string(secret, "file"), json_null());
    if (refresh.values || json_object_size(values) == 0)
        return;
    refresh.values = json_incref(values);
    refresh.folder = copy_string(*folder_setting);
    submit_long_job(&refresh.job, read_files, on_files_read);
}

static char *owner_of(const char *tenant, const char *name) {
    return format_string("tenant %s/%s", tenant, name);
}

/* A row without its sealed part stands for a deletion. */
static void adopt_rows(json_t *rows) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *name = json_get_string(row, "name"), *sealed = json_get_string(row, "sealed");
        const struct tenant *tenant = tenant_find(json_get_string(row, "tenant"));
        if (!tenant)
            continue;
        AUTO_FREE char *owner = owner_of(tenant->name, name);
        json_object_del(tenant->secrets, name);
        if (sealed && json_object_set_new(tenant->secrets, name, unseal_secret(sealed, owner)) < 0)
            log_error("the secret %s/%s cannot be opened with this key. Put it again", tenant->name,
                      name);
        on_changed(tenant);
    }
    timer_start(&refresh.timer, 0, begin_refresh);
}

int secrets_load(char *const *folder, void (*changed)(const struct tenant *tenant),
                 struct failure *failure) {
    folder_setting = folder;
    on_changed = changed;
    AUTO_JSON json_t *rows = database_query_now("SELECT * FROM secrets", NULL, failure);
    adopt_rows(rows);
    return rows ? 0 : failure->error;
}

static void apply_secret(struct transaction *transaction, const char *key, const json_t *row) {
    json_t *parameters = shared_key_parts(key);
    if (row) {
        AUTO_FREE char *owner = owner_of(json_get_string(row, "tenant"),
                                         json_string_value(json_array_get(parameters, 1)));
        json_array_append_new(parameters, seal_secret(json_object_get(row, "secret"), owner));
    }
    transaction_add_watched(
        transaction,
        row ? "INSERT OR REPLACE INTO secrets SELECT name, ?2, ?3 FROM tenants WHERE number = ?1 "
              "RETURNING *"
            : "DELETE FROM secrets WHERE tenant = (SELECT name FROM tenants WHERE number = ?1)"
              " AND name = ?2 RETURNING tenant, name",
        parameters, adopt_rows);
}

static json_t *row_of(const struct tenant *tenant, json_t *secret) {
    return json_pack("{s:s, s:O}", "tenant", tenant->name, "secret", secret);
}

static json_t *export_secrets(void) {
    json_t *rows = json_object(), *secret;
    const char *name;
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link) {
        json_object_foreach (tenant->secrets, name, secret) {
            AUTO_FREE char *key = shared_key(tenant->number, name);
            json_object_set_new(rows, key, row_of(tenant, secret));
        }
    }
    return rows;
}

const struct shared_table secrets_table = {"secrets", apply_secret, export_secrets,
                                           .is_per_tenant = true};

void secret_put(const struct tenant *tenant, const char *name, json_t *secret, const char *actor,
                query_callback *callback, void *userdata) {
    AUTO_FREE char *key = shared_key(tenant->number, name);
    json_t *details = secret_describe(secret);
    json_object_del(details, "metadata");
    json_object_set_new(details, "name", json_string(name));
    shared_put(CHANGES({&secrets_table, key, row_of(tenant, secret)}),
               (struct audit_entry){"secret.put", actor, tenant->name, .details = details},
               callback, userdata);
}

void secret_delete(const struct tenant *tenant, const char *name, const char *actor,
                   query_callback *callback, void *userdata) {
    AUTO_FREE char *key = shared_key(tenant->number, name);
    shared_put(CHANGES({&secrets_table, key}),
               (struct audit_entry){"secret.deleted", actor, tenant->name,
                                    .details = json_pack("{s:s}", "name", name)},
               callback, userdata);
}
