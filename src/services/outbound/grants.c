#include "services/outbound/grants.h"

#include <fnmatch.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "mayfly/outbound_protocol.h"

json_t *claim_named(const json_t *claims, const char *name) {
    while (claims && !json_object_get(claims, name) && strchr(name, '/')) {
        claims = json_object_getn(claims, name, strcspn(name, "/"));
        name = strchr(name, '/') + 1;
    }
    return json_object_get(claims, name);
}

/* As an array of texts. Some providers let a user enter any address. */
static json_t *values_of(const json_t *claims, const char *name) {
    json_t *claim = claim_named(claims, name), *values = json_array();
    const json_t *verified = json_object_get(claims, "email_verified");
    if (equal(name, "email") &&
        (json_is_false(verified) || equal(json_string_value(verified), "false")))
        return values;
    for (size_t i = 0; i < (json_is_array(claim) ? json_array_size(claim) : 1); i++) {
        json_t *value = json_is_array(claim) ? json_array_get(claim, i) : claim;
        AUTO_FREE char *text =
            json_is_boolean(value) || json_is_integer(value) ? json_to_string(value) : NULL;
        json_array_append_new(values, json_string(text ?: json_string_value(value)));
    }
    return values;
}

/* A condition is [claim, pattern]. */
static bool holds(const json_t *condition, const json_t *claims) {
    AUTO_JSON json_t *values = values_of(claims, json_string_value(json_array_get(condition, 0)));
    for (size_t i = 0; i < json_array_size(values); i++)
        if (fnmatch(json_string_value(json_array_get(condition, 1)),
                    json_string_value(json_array_get(values, i)), FNM_NOESCAPE) == 0)
            return true;
    return false;
}

static bool matches(const json_t *grant, const json_t *claims) {
    const json_t *conditions = json_object_get(grant, "when");
    for (size_t i = 0; i < json_array_size(conditions); i++)
        if (!holds(json_array_get(conditions, i), claims))
            return false;
    return json_array_size(conditions) > 0;
}

static void add_tenants(json_t *tenants, const json_t *names, const char *prefix) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *rest = after_prefix(json_string_value(json_array_get(names, i)), prefix);
        AUTO_FREE char *name = lower_case(copy_string(rest ?: ""));
        if (*name && has_only(name, LOWER_CASE_AND_DIGITS "-_.") && !json_lists(tenants, name) &&
            json_array_size(tenants) < IDENTITY_TENANTS_MAX)
            json_array_append_new(tenants, json_string(name));
    }
}

json_t *grants_apply(const json_t *grants, const json_t *claims) {
    AUTO_JSON json_t *tenants = json_array();
    bool reads_metrics = false;
    for (size_t i = 0; i < json_array_size(grants); i++) {
        const json_t *grant = json_array_get(grants, i);
        if (!matches(grant, claims))
            continue;
        if (equal(json_get_string(grant, "role"), "admin"))
            return json_pack("{s:s, s:[]}", "role", "admin", "tenants");
        reads_metrics |= equal(json_get_string(grant, "role"), "metrics");
        add_tenants(tenants, json_object_get(grant, "tenants"), "");
        const char *claim = json_get_string(grant, "tenants_claim");
        AUTO_JSON json_t *claimed = claim && *claim ? values_of(claims, claim) : NULL;
        add_tenants(tenants, claimed, json_get_string(grant, "tenants_prefix") ?: "");
    }
    const char *role = json_array_size(tenants) > 0 ? "tenant" : reads_metrics ? "metrics" : NULL;
    return role ? json_pack("{s:s, s:O}", "role", role, "tenants", tenants) : NULL;
}
