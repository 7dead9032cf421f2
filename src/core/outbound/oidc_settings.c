#include "core/outbound/oidc_settings.h"

#include <strings.h>

#include "core/tenant/tenant.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/rules.h"
#include "lib/text.h"

#define KEYS_BYTES_MAX MIB

static json_t *trimmed(const char *text) {
    text += strspn(text, " \t");
    size_t size = strlen(text);
    while (size > 0 && strchr(" \t", text[size - 1]))
        size--;
    return size > 0 ? json_stringn(text, size) : NULL;
}

/* CLAIM=PATTERN, between commas. NULL if it is not that. */
static json_t *read_conditions(const char *text) {
    AUTO_JSON json_t *conditions = json_array();
    AUTO_FREE char *copy = copy_string(text);
    for (char *rest = copy, *pattern; (pattern = strsep(&rest, ","));) {
        const char *claim = strsep(&pattern, "=");
        if (json_array_append_new(conditions,
                                  json_pack("[o, o]", trimmed(claim), trimmed(pattern ?: ""))) < 0)
            return NULL;
    }
    return json_incref(conditions);
}

static const char *find_flaw(const struct oidc_grant *grant, const json_t *tenants) {
    for (size_t i = 0; i < json_array_size(tenants); i++) {
        AUTO_FREE char *name =
            lower_case(copy_string(json_string_value(json_array_get(tenants, i))));
        if (!tenant_name_is_valid(name))
            return "tenants must be names of tenants";
    }
    return equal(grant->role, "tenant") != (json_array_size(tenants) > 0 || *grant->tenants_claim)
               ? "the role tenant needs tenants or tenants_claim, and the other roles take neither"
               : NULL;
}

static int add_grant(json_t *providers, const struct oidc_grant *grant, struct failure *failure) {
    json_t *grants = NULL;
    for (size_t i = 0; i < json_array_size(providers); i++) {
        const json_t *rules = json_object_get(json_array_get(providers, i), "rules");
        if (strcasecmp(json_get_string(rules, "name"), grant->provider) == 0)
            grants = json_object_get(rules, "grants");
    }
    AUTO_JSON json_t *conditions = read_conditions(grant->when),
                     *tenants = words_of(grant->tenants);
    const char *flaw =
        !grants       ? "provider must be the NAME of a section [oidc.NAME]"
        : !conditions ? "when must be CLAIM=PATTERN, or several between commas; sub=* is everyone"
                      : find_flaw(grant, tenants);
    if (flaw)
        return fail(failure, -EINVAL, "[grant.%s]: %s", grant->name, flaw);
    return json_array_append_new(
        grants,
        json_pack("{s:O, s:s, s:O, s:o, s:o}", "when", conditions, "role", grant->role, "tenants",
                  tenants, "tenants_claim", json_repaired_string(grant->tenants_claim),
                  "tenants_prefix", json_repaired_string(grant->tenants_prefix)));
}

static int add_keys(json_t *item, const char *path, struct failure *failure) {
    AUTO_BUFFER struct buffer text = {0};
    int result = read_file(path, KEYS_BYTES_MAX, &text);
    if (result < 0)
        return fail_because(failure, result, "keys_file: cannot read %s", path);
    json_object_set_new(item, "keys",
                        json_string(after_prefix(text.data, "\xef\xbb\xbf") ?: text.data));
    AUTO_JSON json_t *set = json_get_parsed(item, "keys");
    return json_array_size(json_object_get(set, "keys")) > 0
               ? 0
               : fail(failure, -EINVAL, "keys_file: %s must hold a JSON Web Key Set", path);
}

static int add_client(json_t *item, const struct oidc_provider *provider, struct failure *failure) {
    AUTO_FREE char *secret = NULL;
    const char *path = provider->client_secret_file;
    int result = *path ? read_first_line(path, &secret) : 0;
    if (result < 0)
        return fail_because(failure, result, "client_secret_file: cannot read %s", path);
    json_t *client = json_pack("{s:s, s:s*, s:s, s:I}", "client_id", provider->client_id,
                               "client_secret", secret, "scopes", provider->scopes, "session_s",
                               (json_int_t)provider->console_session_s);
    return json_object_set_new(item, "client", client) < 0
               ? fail(failure, -EINVAL, "client_id, its secret and scopes must be UTF-8")
               : 0;
}

static int add_provider(json_t *providers, const struct oidc_provider *provider,
                        struct failure *failure) {
    AUTO_JSON json_t *audiences = words_of(provider->audience);
    if (*provider->client_id)
        json_array_append_new(audiences, json_string(provider->client_id));
    if (!*provider->issuer || (!*provider->keys_file && !url_is_confidential(provider->issuer)))
        return fail(failure, -EINVAL, "issuer must be an https URL, or http on loopback");
    if (json_array_size(audiences) == 0)
        return fail(failure, -EINVAL,
                    "set audience or client_id, or a token for any other service "
                    "would be accepted too");
    if (*provider->keys_file && *provider->client_id)
        return fail(failure, -EINVAL, "the console's client_id needs discovery, so no keys_file");
    json_t *item =
        json_pack("{s:{s:s, s:o, s:O, s:o, s:[]}}", "rules", "name", provider->name, "issuer",
                  json_repaired_string(provider->issuer), "audiences", audiences, "name_claim",
                  json_repaired_string(provider->name_claim), "grants");
    json_array_append_new(providers, item);
    return *provider->keys_file   ? add_keys(item, provider->keys_file, failure)
           : *provider->client_id ? add_client(item, provider, failure)
                                  : 0;
}

json_t *oidc_settings_read(const struct oidc_settings *settings, struct failure *failure) {
    AUTO_JSON json_t *providers = json_array();
    for (size_t i = 0; i < settings->provider_count; i++) {
        AUTO_FREE char *section = format_string("[oidc.%s]", settings->providers[i].name);
        if (add_provider(providers, &settings->providers[i], failure) < 0) {
            fail_within(failure, section);
            return NULL;
        }
    }
    for (size_t i = 0; i < settings->grant_count; i++)
        if (add_grant(providers, &settings->grants[i], failure) < 0)
            return NULL;
    return json_incref(providers);
}
