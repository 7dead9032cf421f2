#include "core/http/v1/network_plan.h"

#include <ctype.h>

#include "core/http/server/problem.h"
#include "core/outbound/vault.h"
#include "core/session/network/decision.h"
#include "core/session/network/settings.h"
#include "core/tenant/secret.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/rules.h"
#include "lib/text.h"
#include "mayfly/egress_protocol.h"

#define SECRET_NAME_MAX 128
#define SECRET_RULES_BYTES_MAX (8 * KIB)
#define RULES_MAX 1000
#define PLACEHOLDER_PREFIX "ph_sec_"
#define PLACEHOLDER_RANDOM_CHARS 32

const struct field network_fields[] = {
    {"mode", FIELD_CHOICE, .words = (const char *const[]){"none", "allow_list", NULL}},
    {"allow", FIELD_LIST, 0, HOSTS_BYTES_MAX},
    {0},
};

const struct field secret_fields[] = {
    {"value", FIELD_STRING, 1, SECRET_BYTES_MAX},
    {"file", FIELD_STRING, 1, NAME_MAX},
    {"vault", FIELD_STRING, 1, VAULT_REFERENCE_MAX},
    {"hosts", FIELD_LIST, 0, SECRET_RULES_BYTES_MAX},
    {"header", FIELD_STRING, 1, SECRET_NAME_MAX},
    {"query", FIELD_STRING, 1, SECRET_NAME_MAX},
    {"methods", FIELD_LIST, 1, KIB},
    {"paths", FIELD_LIST, 1, SECRET_RULES_BYTES_MAX},
    {"inject", FIELD_BOOLEAN},
    {0},
};

static json_t *make_rules_plain(json_t *object, const char *name, const char *path) {
    struct failure failure;
    const json_t *written = json_object_get(object, name);
    if (json_array_size(written) > RULES_MAX)
        return problem_new(TOO_LARGE, "\"%s\" may have %d entries; *.DOMAIN can stand for many",
                           path, RULES_MAX);
    return written && json_object_set_new(object, name, host_rules_parse(written, &failure)) < 0
               ? problem_new(INVALID_REQUEST, "\"%s\": %s", path, failure.text)
               : NULL;
}

json_t *make_allow_list_plain(json_t *object, const char *name, const char *path) {
    struct failure failure;
    const json_t *written = json_object_get(object, name);
    if (written && json_array_size(written) <= RULES_MAX &&
        json_object_set_new(object, name,
                            presets_expand(egress_files()->presets, written, &failure)) < 0)
        return problem_new(INVALID_REQUEST, "\"%s\": %s", path, failure.text);
    return make_rules_plain(object, name, path);
}

static json_t *check_rule(const struct tenant *tenant, const char *kind, const char *rule) {
    char host[HOST_CHARS_MAX + 1];
    unsigned port = host_rule_split(rule, host);
    const struct objection *objection = decide_for_all(host, port);
    if (objection)
        return problem_new(EGRESS_NOT_ALLOWED, "\"network.allow\": %s is refused: %s", rule,
                           objection->why);
    if (tenant_allows_rule(tenant, kind, rule))
        return NULL;
    return problem_new(
        EGRESS_NOT_ALLOWED, "\"network.allow\": %s is not within network.%s of the tenant %s", rule,
        tenant_allows_rule(tenant, NULL, rule) ? "gvisor_allow" : "allow", tenant->name);
}

/* A list alone says which mode is meant. */
json_t *plan_network(const struct tenant *tenant, const char *kind, json_t *wanted,
                     json_t *settings) {
    bool has_rules = json_array_size(json_object_get(wanted, "allow")) > 0;
    const char *mode = json_get_string(wanted, "mode") ?: has_rules ? "allow_list" : "none";
    json_t *network = json_pack("{s:s}", "mode", mode);
    json_object_set_new(settings, "network", network);
    if (equal(mode, "none"))
        return has_rules
                   ? problem_new(INVALID_REQUEST, "\"network.allow\" needs the mode allow_list")
                   : NULL;

    json_object_set_new(network, "allow",
                        json_incref(json_object_get(wanted, "allow")) ?: json_array());
    json_t *problem = make_allow_list_plain(network, "allow", "network.allow");
    const json_t *rules = json_object_get(network, "allow");
    for (size_t i = 0; i < json_array_size(rules) && !problem; i++)
        problem = check_rule(tenant, kind, json_string_value(json_array_get(rules, i)));
    return problem;
}

json_t *network_widest(const struct tenant *tenant, const char *kind) {
    static const char *const lists[] = {"allow", "gvisor_allow"};
    json_t *widest = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        const json_t *rules = json_object_get(json_object_get(tenant->policy, "network"), lists[i]);
        for (size_t j = 0; j < json_array_size(rules); j++) {
            const char *rule = json_string_value(json_array_get(rules, j));
            AUTO_JSON json_t *problem = check_rule(tenant, kind, rule);
            if (!problem && !host_rules_cover(widest, rule))
                json_array_append_new(widest, json_string(rule));
        }
    }
    return widest;
}

json_t *plan_scopes(const struct tenant *tenant, const json_t *wanted, json_t *settings) {
    json_t *names = json_array();
    json_object_set_new(settings, "broker_scopes", names);
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        const char *name = json_string_value(json_array_get(wanted, i));
        if (!json_lists(json_object_get(tenant->policy, "broker_scopes"), name))
            return problem_new(FORBIDDEN, "\"broker_scopes\": the tenant %s has no \"%.80s\"",
                               tenant->name, name);
        if (!scope_find(name))
            return problem_new(INVALID_REQUEST,
                               "\"broker_scopes\": this host's config has no [scope.%.80s]", name);
        if (!json_lists(names, name))
            json_array_append_new(names, json_string(scope_find(name)->name));
    }
    return NULL;
}

json_t *check_secret_name(const char *name) {
    AUTO_FREE char *folded = lower_case(copy_string(name));
    return *name && !isdigit((unsigned char)*name) && strlen(name) <= SECRET_NAME_MAX &&
                   has_only(folded, LOWER_CASE_AND_DIGITS "_")
               ? NULL
               : problem_new(INVALID_REQUEST,
                             "a secret's name is that of a variable: up to %d letters, digits and "
                             "underscores",
                             SECRET_NAME_MAX);
}

json_t *make_secret_plain(const char *name, json_t *secret) {
    struct failure failure;
    const json_t *value = json_object_get(secret, "value");
    json_object_update_missing_new(secret, json_pack("{s:s}", "header", "Authorization"));
    const char *flaw = is_http_token(json_get_string(secret, "header"))
                           ? request_rules_flaw(secret)
                           : "\"header\" must be a header's name";
    if (!json_object_get(secret, "hosts"))
        flaw = "\"hosts\" must say where it may be sent";
    if (value && json_object_set_new(secret, "value",
                                     secret_value_of(json_string_value(value),
                                                     json_string_length(value), &failure)) < 0)
        flaw = failure.text;
    return flaw ? problem_new(INVALID_REQUEST, "the secret %s: %s", name, flaw)
                : make_rules_plain(secret, "hosts", "hosts");
}

/* What a change leaves out of the session's own secret stays as it was. */
static json_t *plan_own_secret(const char *name, json_t *wanted, json_t *own) {
    struct failure failure;
    AUTO_FREE char *path = format_string("secrets.%s", name);
    if (fields_check_at(secret_fields, path, wanted, &failure) < 0)
        return problem_new(failure.error == -E2BIG ? TOO_LARGE : INVALID_REQUEST, "%s",
                           failure.text);
    if (json_object_get(wanted, "file") || json_object_get(wanted, "vault") ||
        !json_object_get(wanted, "value"))
        return problem_new(
            INVALID_REQUEST,
            "\"%s\" must have a \"value\" and no \"file\" or \"vault\", or be {} for the tenant's",
            path);
    json_object_update_missing(wanted, json_object_get(own, name));
    json_object_set(own, name, wanted);
    return make_secret_plain(name, wanted);
}

static json_t *plan_secret(const struct tenant *tenant, const char *name, json_t *wanted,
                           json_t *shown, json_t *own) {
    bool is_own = json_object_size(wanted) > 0;
    if (!json_is_object(wanted))
        return problem_new(INVALID_REQUEST, "\"secrets.%s\" must be an object", name);
    if (!is_own && !json_object_get(tenant->secrets, name))
        return problem_new(INVALID_REQUEST, "\"secrets\": the tenant %s has no secret %s",
                           tenant->name, name);
    json_t *problem = is_own ? plan_own_secret(name, wanted, own) : NULL;
    if (!is_own)
        json_object_del(own, name);

    char fresh[sizeof PLACEHOLDER_PREFIX + PLACEHOLDER_RANDOM_CHARS] = PLACEHOLDER_PREFIX;
    random_id(fresh + strlen(fresh), PLACEHOLDER_RANDOM_CHARS + 1);
    json_t *description =
        json_pack("{s:s, s:s}", "placeholder",
                  json_get_string(json_object_get(shown, name), "placeholder") ?: fresh, "owner",
                  is_own ? "session" : "tenant");
    json_object_update_new(description, secret_describe(wanted));
    json_object_set_new(shown, name, description);
    return problem;
}

/* A null takes the secret away. */
json_t *plan_secrets(const struct tenant *tenant, json_t *wanted, const json_t *env, json_t *shown,
                     json_t *own) {
    const char *name;
    json_t *secret;
    json_object_foreach (wanted, name, secret) {
        json_t *problem = check_secret_name(name);
        if (!problem && json_object_get(env, name))
            problem = problem_new(INVALID_REQUEST, "%s is in both \"env\" and \"secrets\"", name);
        if (!problem && !json_is_null(secret))
            problem = plan_secret(tenant, name, secret, shown, own);
        if (!problem && json_object_size(shown) > SECRETS_MAX)
            problem = problem_new(TOO_LARGE, "a session may have %d secrets", SECRETS_MAX);
        if (problem)
            return problem;
        if (json_is_null(secret)) {
            json_object_del(shown, name);
            json_object_del(own, name);
        }
    }
    return NULL;
}
