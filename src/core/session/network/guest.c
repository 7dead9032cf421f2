#include "core/session/network/guest.h"

#include <string.h>

#include "core/session/network/decision.h"
#include "core/session/network/settings.h"
#include "core/session/session.h"
#include "lib/rules.h"
#include "mayfly/guest_link.h"

/* A mirror that the session's list leaves out would only get in its way. Gives its host. */
static json_t *usable_mirror(const struct session *session, const char *url) {
    char host[HOST_CHARS_MAX + 1];
    AUTO_JSON json_t *rule = rule_of_url(url);
    unsigned port = rule ? host_rule_split(json_string_value(rule), host) : 0;
    bool is_exempt = rule && host_rules_match(egress_files()->exempt, host, port);
    return rule && (is_exempt ? session_names_host(session, host, port)
                              : host_rules_match(session_allow_list(session), host, port) != NULL)
               ? json_string(host)
               : NULL;
}

static void add_mirrors(const struct session *session, json_t *request, json_t *env) {
    const struct egress_settings *settings = egress_settings();
    AUTO_JSON json_t *pip = usable_mirror(session, settings->pip_index),
                     *npm = usable_mirror(session, settings->npm_registry),
                     *apt = usable_mirror(session, settings->apt_mirror);
    if (pip)
        json_object_set_new(env, "PIP_INDEX_URL", json_string(settings->pip_index));
    if (pip && strncasecmp(settings->pip_index, "http:", strlen("http:")) == 0)
        json_object_set(env, "PIP_TRUSTED_HOST", pip);
    if (npm)
        json_object_set_new(env, "NPM_CONFIG_REGISTRY", json_string(settings->npm_registry));
    size_t size = strlen(settings->apt_mirror);
    if (apt)
        json_object_set_new(
            request, "apt_mirror",
            json_stringn(settings->apt_mirror, size - (settings->apt_mirror[size - 1] == '/')));
}

json_t *guest_instructions(const struct session *session, const char *certificate) {
    json_t *secrets = json_object_get(session->settings, "secrets"), *shown;
    bool has_scopes = json_array_size(json_object_get(session->settings, "broker_scopes")) > 0;
    if (!session->network.gateway && !session->network.secrets && !has_scopes)
        return NULL;

    json_t *env = json_object(), *request = json_pack("{s:s, s:o}", "op", "network", "env", env);
    const char *name, *own_roots = json_string_value(egress_files()->own_roots);
    json_object_foreach (secrets, name, shown)
        json_object_set(env, name, json_object_get(shown, "placeholder"));
    if (has_scopes)
        json_object_set_new(env, "MAYFLY_BROKER_URL",
                            json_sprintf("http://127.0.0.1:%d", BROKER_PORT));
    if (!session->network.gateway)
        return request;

    json_object_set_new(request, "allow", json_incref(session_allow_list(session)) ?: json_array());
    if (certificate || own_roots)
        json_object_set_new(request, "certificates",
                            json_sprintf("%s\n%s", certificate ?: "", own_roots ?: ""));
    add_mirrors(session, request, env);
    return request;
}
