#include "core/session/network/decision.h"

#include "core/db/switches.h"
#include "core/session/network/blocklist.h"
#include "core/session/network/settings.h"
#include "core/session/session.h"
#include "core/session/signatures.h"
#include "lib/address.h"
#include "lib/rules.h"
#include "lib/text.h"

#define PROBE .is_probe = true
#define LASTING .is_lasting = true

static const struct objection objections[] = {
    {"not-listed", "it is not on this session's allow-list", 403, PROBE, LASTING},
    {"port-not-listed", "this session's allow-list has the host, but not that port", 403, PROBE,
     LASTING},
    {"not-the-tenants", "the tenant's policy no longer allows it", 403, PROBE, LASTING},
    {"blocked", "the operator has blocked it", 403, PROBE, LASTING},
    {"mining-pool", "mining pools are blocked", 403, PROBE, LASTING},
    {"mail-port", "mail ports are blocked", 403, PROBE, LASTING},
    {"blocked-address", "its address is not public, is this host's own, or is blocked", 403, PROBE,
     LASTING},
    {"egress-cut", "the operator has cut all egress", 503, LASTING},
    {"egress-limit", "the session has sent all of its limits.egress_bytes", 403},
    {"download-limit", "the session has received all of its limits.download_bytes", 403},
    {"destination-limit", "the session has reached 1000 destinations, and may add no more", 403},
    {"unrecorded", "the audit cannot be written", 503},
    {"unwalled", "the host's firewall or its connector is not working", 503},
    {"unresolved", "its name does not resolve", 502},
    {"unreachable", "it does not answer", 502, PROBE},
    /* These the gateway finds, and explains. */
    {"name-mismatch"},
    {"malformed"},
    {"unverified"},
    {"upgrade"},
    {"encoded"},
};

const struct objection *objection_named(const char *reason) {
    for (size_t i = 0; i < ARRAY_SIZE(objections); i++)
        if (equal(objections[i].reason, reason))
            return &objections[i];
    return NULL;
}

json_t *session_allow_list(const struct session *session) {
    return json_object_get(json_object_get(session->settings, "network"), "allow");
}

static const json_t *tenant_list(const struct tenant *tenant, const char *name) {
    return json_object_get(json_object_get(tenant->policy, "network"), name);
}

bool tenant_allows_rule(const struct tenant *tenant, const char *kind, const char *rule) {
    const json_t *stricter = equal(kind, "gvisor") ? tenant_list(tenant, "gvisor_allow") : NULL;
    return host_rules_cover(tenant_list(tenant, "allow"), rule) &&
           (!stricter || host_rules_cover(stricter, rule));
}

static bool names_host(const json_t *rules, const char *host, unsigned port) {
    const char *rule = host_rules_match(rules, host, port);
    return rule && (rule[0] != '*' || rule[1] == '.');
}

bool tenant_names_host(const struct tenant *tenant, const char *host, unsigned port) {
    return names_host(tenant_list(tenant, "allow"), host, port);
}

bool session_names_host(const struct session *session, const char *host, unsigned port) {
    return names_host(session_allow_list(session), host, port);
}

const struct objection *decide_for_all(const char *host, unsigned port) {
    struct address address;
    bool is_exempt = host_rules_match(egress_files()->exempt, host, port);
    if (signature_of_host(host))
        return objection_named("mining-pool");
    if (blocklist_blocks(host))
        return objection_named("blocked");
    if (is_mail_port(port))
        return objection_named("mail-port");
    if (address_parse(host, &address) &&
        (is_exempt ? address_is_metadata(&address) : !address_is_public(&address)))
        return objection_named("blocked-address");
    return NULL;
}

const struct objection *decide_for_now(const struct session *session) {
    const struct traffic *traffic = &session->network.traffic;
    if (switch_is_on(SWITCH_EGRESS_CUT))
        return objection_named("egress-cut");
    if (traffic->egress_bytes >= session_limit(session, "egress_bytes"))
        return objection_named("egress-limit");
    if (traffic->download_bytes >= session_limit(session, "download_bytes"))
        return objection_named("download-limit");
    return database_is_failing() ? objection_named("unrecorded") : NULL;
}

/* A lone * is every public host, so an exempt one must be named in each list. */
static bool list_has(const json_t *rules, const char *host, unsigned port) {
    return port != ANY_PORT && host_rules_match(egress_files()->exempt, host, port)
               ? names_host(rules, host, port)
               : host_rules_match(rules, host, port) != NULL;
}

/* A name resolves even while nothing can be reached, so that a connection can be told why. */
const struct objection *decide(const struct session *session, const char *host, unsigned port) {
    const json_t *own = session_allow_list(session);
    const json_t *stricter = equal(json_get_string(session->settings, "isolation"), "gvisor")
                                 ? tenant_list(session->tenant, "gvisor_allow")
                                 : NULL;
    const struct objection *objection = decide_for_all(host, port);
    if (objection)
        return objection;
    if (!list_has(own, host, port))
        return objection_named(names_host(own, host, ANY_PORT) ? "port-not-listed" : "not-listed");
    if (!list_has(tenant_list(session->tenant, "allow"), host, port) ||
        (stricter && !list_has(stricter, host, port)))
        return objection_named("not-the-tenants");
    return port == ANY_PORT ? NULL : decide_for_now(session);
}
