#include "core/http/e2b/secrets.h"

#include "core/http/e2b/adapt.h"
#include "core/http/e2b/sandboxes.h"
#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/tenant/secret.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "mayfly/egress_protocol.h"

/* An id is the name after this. */
#define ID_PREFIX "sec_"
#define SECRET_NAME_MAX 128

const struct field e2b_secret_fields[] = {
    {"name", FIELD_STRING, 1, SECRET_NAME_MAX},
    {"value", FIELD_STRING, 1, SECRET_BYTES_MAX},
    {"metadata", FIELD_MAP, 0, 8 * KIB},
    {0},
};

static char *key_of(const char *name_or_id) {
    return lower_case(
        format_string(FILLER_PREFIX "%s", after_prefix(name_or_id, ID_PREFIX) ?: name_or_id));
}

static json_t *describe(const char *key, const json_t *secret) {
    const char *name = after_prefix(key, FILLER_PREFIX);
    return json_pack("{s:s+, s:s, s:O, s:O, s:O, s:O}", "secretID", ID_PREFIX, name, "name", name,
                     "currentVersion", json_object_get(secret, "version"), "metadata",
                     json_object_get(secret, "metadata"), "createdAt",
                     json_object_get(secret, "created_at"), "updatedAt",
                     json_object_get(secret, "updated_at"));
}

static const json_t *find_or_refuse(struct request *request, const char *key) {
    const struct tenant *tenant = e2b_tenant(request);
    const json_t *secret = tenant ? json_object_get(tenant->secrets, key) : NULL;
    if (tenant && !secret)
        refuse(request, NOT_FOUND, "there is no secret of that name");
    return secret;
}

WAITS static void put(struct request *request, const char *key, const json_t *old) {
    struct failure failure;
    const char *text = json_get_string(request->body, "value") ?: "";
    json_t *value = secret_value_of(text, strlen(text), &failure);
    if (!value) {
        refuse(request, INVALID_REQUEST, "%s", failure.text);
        return;
    }
    const struct timestamp now = format_time(wall_now());
    AUTO_JSON json_t *secret = json_pack(
        "{s:o, s:[], s:I, s:o, s:s, s:s}", "value", value, "hosts", "version",
        (json_int_t)json_get_integer(old, "version") + 1, "metadata",
        json_incref(json_object_get(request->body, "metadata") ?: json_object_get(old, "metadata"))
            ?: json_object(),
        "created_at", json_get_string(old, "created_at") ?: now.text, "updated_at", now.text);
    unsigned status = old ? 200 : 201;
    if (spend_audit(request) && AWAIT_OR_REFUSE(request, NULL, secret_put, request->tenant, key,
                                                secret, request->token->id))
        reply_json(request, status, describe(key, secret));
}

void e2b_create_secret(struct request *request) {
    const struct tenant *tenant = e2b_tenant(request);
    AUTO_FREE char *name = lower_case(copy_string(json_get_string(request->body, "name") ?: "")),
                   *key = key_of(name);
    if (!tenant)
        return;
    if (!*name || !has_only(name, LOWER_CASE_AND_DIGITS "-_.") || after_prefix(name, ID_PREFIX))
        refuse(
            request, INVALID_REQUEST,
            "a secret's name is letters, digits and \"-_.\", and does not begin with " ID_PREFIX);
    else if (json_object_get(tenant->secrets, key))
        refuse(request, INVALID_STATE, "there is a secret %s already; update it", name);
    else if (json_object_size(tenant->secrets) >= TENANT_SECRETS_MAX)
        refuse(request, TOO_LARGE, "a tenant may have %d secrets", TENANT_SECRETS_MAX);
    else
        put(request, key, NULL);
}

void e2b_get_secret(struct request *request) {
    AUTO_FREE char *key = key_of(request->parameters[0]);
    const json_t *secret = find_or_refuse(request, key);
    if (secret)
        reply_json(request, 200, describe(key, secret));
}

void e2b_update_secret(struct request *request) {
    AUTO_FREE char *key = key_of(request->parameters[0]);
    const json_t *secret = find_or_refuse(request, key);
    if (secret)
        put(request, key, secret);
}

void e2b_delete_secret(struct request *request) {
    AUTO_FREE char *key = key_of(request->parameters[0]);
    if (find_or_refuse(request, key))
        secret_delete(request->tenant, key, request->token->id, reply_done, request);
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void e2b_list_secrets(struct request *request) {
    const struct tenant *tenant = e2b_tenant(request);
    uint64_t limit = E2B_PAGE_MAX;
    if (!tenant || !query_number(request, "limit", 1, UINT32_MAX, &limit))
        return;
    AUTO_FREE const char **keys = allocate(json_object_size(tenant->secrets) * sizeof *keys);
    const char *key;
    json_t *secret, *items = json_array();
    size_t count = 0;
    json_object_foreach (tenant->secrets, key, secret)
        if (after_prefix(key, FILLER_PREFIX) &&
            strcmp(key, query_string(request, "nextToken") ?: "") > 0)
            keys[count++] = key;
    qsort(keys, count, sizeof *keys, by_name);
    for (size_t i = 0; i < MIN(count, limit); i++)
        json_array_append_new(items, describe(keys[i], json_object_get(tenant->secrets, keys[i])));
    reply_bare_page(request, items, count > limit ? keys[limit - 1] : NULL);
}
