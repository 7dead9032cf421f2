#include "core/http/e2b/network.h"

#include "core/http/e2b/adapt.h"
#include "core/http/server/problem.h"
#include "core/http/v1/network_plan.h"
#include "core/http/v1/sessions.h"
#include "core/session/previews.h"
#include "core/tenant/secret.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define ALL_TRAFFIC "0.0.0.0/0"
#define RULE_SECRET "E2B_RULE_"

const struct field e2b_network_fields[] = {
    {"allowOut", FIELD_LIST, 0, HOSTS_BYTES_MAX},
    {"denyOut", FIELD_LIST, 0, HOSTS_BYTES_MAX},
    {"rules", FIELD_OBJECT},
    {"egressProxy", FIELD_OBJECT},
    {"allow_internet_access", FIELD_BOOLEAN},
    {"allowPublicTraffic", FIELD_BOOLEAN},
    {"dnsServers", FIELD_LIST, 0, HOSTS_BYTES_MAX},
    /* These change nothing. */
    {"exposeLocalhostPorts", FIELD_SHOWN},
    {"maskRequestHost", FIELD_SHOWN},
    {"httpsPorts", FIELD_SHOWN},
    {0},
};

static const struct field transform_fields[] = {{"headers", FIELD_MAP, 0, 64 * KIB}, {0}};
static const struct field rule_fields[] = {{"transform", FIELD_OBJECT, .members = transform_fields},
                                           {0}};

/* With no list, E2B gives the whole internet. The nearest that is the tenant's to have is its
 * default network, or else all that its policy allows. */
static json_t *open_network(const struct tenant *tenant) {
    json_t *usual = json_object_get(json_object_get(tenant->policy, "defaults"), "network");
    return json_deep_copy(usual)
               ?: json_pack("{s:o}", "allow", network_widest(tenant, isolation->name));
}

static json_t *add_allowed(json_t *hosts, const char *entry) {
    const char *range = strchr(entry, '/');
    if (range && !equal(range, "/32"))
        return problem_new(
            NOT_SUPPORTED,
            "\"allowOut\": %.80s is a range; mayfly takes names and single addresses", entry);
    json_array_append_new(hosts, json_stringn(entry, strcspn(entry, "/")));
    return NULL;
}

static json_t *plan_list(const struct tenant *tenant, const json_t *given, bool is_closed,
                         json_t *body) {
    const json_t *allowed = json_object_get(given, "allowOut"),
                 *denied = json_object_get(given, "denyOut");
    is_closed |= json_lists(denied, ALL_TRAFFIC);
    bool is_open =
        json_lists(allowed, ALL_TRAFFIC) || (json_array_size(allowed) == 0 && !is_closed);
    if (is_open && json_array_size(denied) > 0 && !is_closed)
        return problem_new(NOT_SUPPORTED, "\"denyOut\": mayfly has allow-lists alone; name what "
                                          "may be reached in \"allowOut\"");
    json_object_set_new(body, "network",
                        is_open ? open_network(tenant) : json_pack("{s:[]}", "allow"));
    json_t *hosts = json_object_get(json_object_get(body, "network"), "allow"), *problem = NULL;
    for (size_t i = 0; i < json_array_size(allowed) && !is_open && !problem; i++)
        problem = add_allowed(hosts, json_string_value(json_array_get(allowed, i)));
    return problem;
}

static json_t *add_rule(const struct tenant *tenant, const char *host, json_t *rule,
                        json_t *secrets, size_t *count) {
    struct failure failure;
    if (!json_is_object(rule))
        return problem_new(INVALID_REQUEST, "\"rules\": each host must have an array of objects");
    if (fields_check_at(rule_fields, "rules", rule, &failure) < 0)
        return problem_new(INVALID_REQUEST, "%s", failure.text);
    const char *header;
    json_t *value;
    json_object_foreach (json_object_get(json_object_get(rule, "transform"), "headers"), header,
                         value) {
        AUTO_JSON json_t *filled = secret_fill(tenant, json_string_value(value), &failure);
        if (!filled)
            return problem_new(INVALID_REQUEST, "\"rules\": %s", failure.text);
        if (strstr(json_string_value(filled), "${e2b."))
            return problem_new(NOT_SUPPORTED,
                               "\"rules\": mayfly fills in only ${e2b.secrets.NAME}");
        AUTO_FREE char *name = format_string(RULE_SECRET "%zu", ++*count);
        json_object_set_new(secrets, name,
                            json_pack("{s:O, s:[s], s:s, s:b}", "value", value, "hosts", host,
                                      "header", header, "inject", true));
    }
    return NULL;
}

/* The rules that the session had go, unless new ones take their names. */
static json_t *plan_rules(const struct tenant *tenant, const struct session *session, json_t *rules,
                          json_t *body) {
    AUTO_JSON json_t *secrets = json_object();
    const char *name;
    json_t *value, *problem = NULL;
    json_object_foreach (session ? json_object_get(session->settings, "secrets") : NULL, name,
                         value)
        if (after_prefix(name, RULE_SECRET))
            json_object_set_new(secrets, name, json_null());
    size_t count = 0;
    json_object_foreach (rules, name, value)
        for (size_t i = 0; i < (json_is_array(value) ? json_array_size(value) : 1) && !problem; i++)
            problem = add_rule(tenant, name, json_array_get(value, i), secrets, &count);
    if (json_object_size(secrets) > 0)
        json_object_set(body, "secrets", secrets);
    return problem;
}

json_t *e2b_plan_network(const struct tenant *tenant, const struct session *session, json_t *given,
                         const json_t *has_internet, json_t *body) {
    if (json_object_get(given, "egressProxy"))
        return problem_new(NOT_SUPPORTED, "\"egressProxy\": mayfly's gateway uses no proxy");
    if (json_array_size(json_object_get(given, "dnsServers")) > 0)
        return problem_new(NOT_SUPPORTED, "\"dnsServers\": names are resolved by the host");
    bool is_closed = json_is_false(has_internet) ||
                     json_is_false(json_object_get(given, "allow_internet_access"));
    return plan_list(tenant, given, is_closed, body)
               ?: plan_rules(tenant, session, json_object_get(given, "rules"), body);
}

bool e2b_is_public(const json_t *session) {
    return json_object_get(json_object_get(session, "previews"), EVERY_PORT) != NULL;
}

json_t *e2b_describe_network(const json_t *session) {
    json_t *allowed = json_object_get(json_object_get(session, "network"), "allow");
    return json_pack("{s:b, s:{s:o, s:[s], s:b}}", "allowInternetAccess",
                     json_array_size(allowed) > 0, "network", "allowOut",
                     json_incref(allowed) ?: json_array(), "denyOut", ALL_TRAFFIC,
                     "allowPublicTraffic", e2b_is_public(session));
}

static void on_changed(struct request *request, json_t *session) {
    reply_empty(request, 204);
}

void e2b_put_network(struct request *request) {
    AUTO_JSON json_t *given = json_incref(request->body);
    e2b_replace_body(request, json_object());
    json_t *problem =
        e2b_plan_network(request->session->tenant, request->session, given, NULL, request->body);
    if (problem) {
        reply_problem(request, problem);
        return;
    }
    request_divert(request, on_changed);
    change_session(request);
}
