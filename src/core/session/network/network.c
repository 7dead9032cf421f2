#include "core/session/network/network.h"

#include <fcntl.h>

#include "core/db/audit_coalescing.h"
#include "core/sandbox/agent_call.h"
#include "core/sandbox/channel.h"
#include "core/sandbox/gateway.h"
#include "core/sandbox/lifecycle.h"
#include "core/session/network/accounting.h"
#include "core/session/network/blocklist.h"
#include "core/session/network/broker.h"
#include "core/session/network/connect.h"
#include "core/session/network/decision.h"
#include "core/session/network/firewall.h"
#include "core/session/network/guest.h"
#include "core/session/network/settings.h"
#include "core/session/network/vault_secrets.h"
#include "core/tenant/secret.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/rules.h"
#include "lib/text.h"
#include "lib/trace.h"
#include "mayfly/egress_protocol.h"
#include "mayfly/guest_link.h"

#define PACKETS_PER_S 1000
#define RECONNECTIONS_MAX 16
/* A guest may have found a way to kill its gateway. */
#define REPAIRS_MAX 5
#define LAST_REPORT_PATIENCE SECOND

static void note_name(struct session *session, const char *host, uint32_t address) {
    json_t *names = session->network.names = session->network.names ?: json_object();
    AUTO_FREE char *key = format_string("%u", address);
    json_object_set_new(names, key, json_string(host));
    if (json_object_size(names) > MADE_UP_NAMES_MAX)
        json_object_del(names, json_object_iter_key(json_object_iter(names)));
}

static void restore_names(const struct session *session) {
    const char *key;
    json_t *host;
    json_object_foreach (session->network.names, key, host)
        channel_send(session->network.gateway,
                     json_pack("{s:s, s:O, s:I}", "op", "name", "host", host, "address",
                               strtoll(key, NULL, 10)),
                     NULL);
}

static void on_request(void *userdata, json_t *packet) {
    struct session *session = userdata;
    const char *name = json_get_string(packet, "op"), *host = json_get_string(packet, "host") ?: "";
    const char *secret = json_get_string(packet, "name");
    const struct objection *objection = objection_named(json_get_string(packet, "reason"));
    unsigned port = json_get_integer(packet, "port") & UINT16_MAX;
    if (equal(name, "used") && secret &&
        json_object_get(json_object_get(session->settings, "secrets"), secret))
        audit_coalesce_many(
            session_entry(session, "secret.used", ACTOR_GUEST, json_pack("{s:s}", "name", secret)),
            json_get_integer(packet, "count") & INT32_MAX ?: 1);
    if (!host_is_plain(host))
        return;
    if (equal(name, "traffic"))
        traffic_note_report(session, host, port, packet);
    else if (equal(name, "named"))
        note_name(session, host, json_get_integer(packet, "address"));
    else if (equal(name, "refused") && objection)
        traffic_note_refusal(session, host, port, objection->reason);
    else if (equal(name, "resolve") && session_is_live(session))
        answer_lookup(session, packet, host);
    else if (equal(name, "connect") && session_is_live(session) && port != ANY_PORT)
        answer_connect(session, packet, host, port);
}

static bool find_gateway(struct session *session);

static void note_loss(struct session *session) {
    log_warning("the gateway of %s has gone, and with it the session's connections", session->id);
    audit_record(session_entry(session, "egress.lost", ACTOR_SYSTEM, NULL), NULL, NULL);
    if (session->network.losses++ < REPAIRS_MAX)
        session_events->lost_gateway(session);
}

/* One that still runs has connections open, and must stay within the core's reach. */
static void on_gateway_lost(void *userdata) {
    struct session *session = session_ref(userdata);
    channel_close(&session->network.gateway);
    if (session_is_live(session) && session->sandbox && !session->network.gateway &&
        (session->network.gateway_number >= RECONNECTIONS_MAX || !find_gateway(session)))
        note_loss(session);
    session_unref(session);
}

static void take_gateway(struct session *session, int socket) {
    static const struct channel_handler handler = {on_request, on_gateway_lost, REPORT_BYTES_MAX,
                                                   PACKETS_PER_S};
    session->network.gateway = channel_open(socket, &handler, session);
    session->network.gateway_number++;
    session->network.has_link = true;
    json_decref(session->network.traffic.closed);
    session->network.traffic.closed = json_object();
}

static void close_what_is_not_allowed(struct session *session) {
    const char *key;
    json_t *entry;
    json_object_foreach (session->network.traffic.destinations, key, entry) {
        if (!json_get_bool(entry, "is_allowed") ||
            json_object_get(session->network.traffic.closed, key))
            continue;
        const char *host = json_get_string(entry, "host");
        unsigned port = json_get_integer(entry, "port");
        const struct objection *objection = decide(session, host, port);
        if (!objection || !objection->is_lasting)
            continue;
        json_object_set_new(session->network.traffic.closed, key, json_true());
        channel_send(session->network.gateway,
                     json_pack("{s:s, s:s, s:i}", "op", "close", "host", host, "port", port), NULL);
    }
}

/* Returns the names of those that the gateway is to have, as keys. It keeps its value of one that
 * the vault has not yet given to this daemon. */
static json_t *send_secrets(struct session *session) {
    json_t *names = json_object(), *shown;
    const char *name;
    json_object_foreach (json_object_get(session->settings, "secrets"), name, shown) {
        bool is_own = equal(json_get_string(shown, "owner"), "session");
        json_t *secret =
            json_object_get(is_own ? session->network.secrets : session->tenant->secrets, name);
        const char *text = secret_current_value(secret);
        json_t *value =
            text && is_own ? secret_fill(session->tenant, text, IGNORED) : json_string(text);
        if (value || secret_is_awaited(secret))
            json_object_set_new(names, name, json_true());
        if (!value)
            continue;
        json_t *order =
            json_pack("{s:s, s:s, s:O, s:o}", "op", "secret", "name", name, "placeholder",
                      json_object_get(shown, "placeholder"), "value", value);
        json_object_update_missing(order, secret);
        channel_send(session->network.gateway, order, NULL);
    }
    return names;
}

/* Once the gateway has answered, it has carried out all that came before. */
static void send_settings(struct session *session, reply_callback *callback, void *userdata) {
    json_t *order =
        json_pack("{s:s, s:s, s:o, s:O, s:o, s:b}", "op", "configure", "authority",
                  session->network.authority.text, "limits", gateway_limits(session), "blocked",
                  blocklist_ranges(), "secrets", send_secrets(session), "wants_certificate",
                  json_object_size(json_object_get(session->settings, "secrets")) > 0);
    int roots = fcntl(egress_files()->roots, F_DUPFD_CLOEXEC, 0);
    channel_ask(session->network.gateway, order, &(struct message_fds){{roots}, roots >= 0},
                isolation_settings()->start_timeout_s * SECOND, callback, userdata);
}

static void configure(struct session *session, reply_callback *callback, void *userdata) {
    close_what_is_not_allowed(session);
    send_settings(session, callback, userdata);
}

static void ignore_reply(void *userdata, json_t *reply, int socket) {
}

void networks_review(const struct tenant *tenant) {
    LIST_FOR_EACH (struct session, session, sessions_live(), link) {
        if (tenant && session->tenant != tenant)
            continue;
        broker_review(session);
        if (session->network.gateway)
            configure(session, ignore_reply, NULL);
    }
}

void networks_renew_secrets(const struct tenant *tenant) {
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        if (session->tenant == tenant && session->network.gateway &&
            json_object_size(json_object_get(session->settings, "secrets")) > 0)
            send_settings(session, ignore_reply, NULL);
}

void networks_renew_vault_secret(const char *reference) {
    const char *name;
    json_t *secret;
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link) {
        json_object_foreach (tenant->secrets, name, secret) {
            if (equal(json_get_string(secret, "vault"), reference)) {
                networks_renew_secrets(tenant);
                break;
            }
        }
    }
}

static bool find_gateway(struct session *session) {
    int socket = gateway_connect(session->sandbox);
    if (socket < 0)
        return false;
    take_gateway(session, socket);
    channel_send(session->network.gateway, json_pack("{s:s}", "op", "report_names"), NULL);
    configure(session, ignore_reply, NULL);
    return true;
}

void network_adopt(struct session *session) {
    if (!find_gateway(session) && session_allow_list(session))
        note_loss(session);
    broker_listen(session);
}

WAITS static int start_gateway(struct session *session, struct failure *failure) {
    struct future firewall = {0};
    firewall_require(future_set, &firewall);
    int socket = future_await(&firewall, NULL, failure) ?: gateway_start(session->sandbox, failure);
    if (socket < 0)
        return socket;
    traffic_note_new_gateway(&session->network.traffic);
    take_gateway(session, socket);
    restore_names(session);
    return 0;
}

WAITS static int configure_gateway(struct session *session, json_t **ret_reply,
                                   struct failure *failure) {
    struct future answer = {0};
    configure(session, future_set_reply, &answer);
    if (future_await(&answer, ret_reply, failure) < 0)
        return failure->error;
    return *ret_reply ? 0 : fail(failure, -EIO, "the session's gateway does not answer");
}

/* A guest without roots of trust asks for ours. */
WAITS static int tell_guest(struct session *session, const char *certificate,
                            struct failure *failure) {
    AUTO_JSON json_t *request = guest_instructions(session, certificate), *reply = NULL;
    if (request &&
        agent_ask_and_wait(session->sandbox, json_incref(request), 0, &reply, failure) < 0)
        return failure->error;
    if (!json_get_bool(reply, "needs_roots"))
        return 0;
    json_object_set(request, "roots", egress_files()->all_roots);
    return agent_ask_and_wait(session->sandbox, json_incref(request), 0, NULL, failure);
}

int network_apply(struct session *session, struct failure *failure) {
    const struct network *network = &session->network;
    AUTO_JSON json_t *configured = NULL;
    /* A gateway that runs keeps the values that it has, and must get its other settings. */
    if (task_check(failure) < 0 ||
        (vault_secrets_fetch(session->tenant, session->settings, true, failure) < 0 &&
         (task_is_cancelled() || !network->gateway)))
        return failure->error;
    trace_stage("network");
    bool needs_gateway = !network->gateway && (session_allow_list(session) || network->has_link);
    if ((needs_gateway && start_gateway(session, failure) < 0) ||
        (network->gateway && configure_gateway(session, &configured, failure) < 0) ||
        tell_guest(session, json_get_string(configured, "certificate"), failure) < 0)
        return failure->error;
    broker_listen(session);
    return 0;
}

void network_stop(struct session *session) {
    struct network *network = &session->network;
    struct future report = {0};
    broker_review(session);
    if (network->gateway && !(session->sandbox && sandbox_gateway_is_frozen(session->sandbox))) {
        channel_lift_ration(network->gateway);
        channel_ask(network->gateway, json_pack("{s:s}", "op", "finish"), NULL,
                    LAST_REPORT_PATIENCE, future_set_reply, &report);
        future_await(&report, NULL, IGNORED);
    }
    channel_close(&network->gateway);
}
