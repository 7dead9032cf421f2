#include "core/session/network/network.h"

#include <fcntl.h>

#include "core/db/audit_coalescing.h"
#include "core/sandbox/agent_call.h"
#include "core/sandbox/channel.h"
#include "core/sandbox/gateway.h"
#include "core/session/network/blocklist.h"
#include "core/session/network/connect.h"
#include "core/session/network/decision.h"
#include "core/session/network/firewall.h"
#include "core/session/network/guest.h"
#include "core/session/network/repair.h"
#include "core/session/network/settings.h"
#include "core/session/session.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/text.h"
#include "mayfly/egress_protocol.h"
#include "mayfly/guest_link.h"

#define PACKETS_PER_S 1000
#define RECONNECTIONS_MAX 16
/* A guest may have found a way to kill its gateway. */
#define REPAIRS_MAX 5
#define LAST_REPORT_PATIENCE SECOND

/* Its steps follow each other from network_apply upwards. */
struct application {
    struct session *session;
    network_callback *callback;
    void *userdata;
    json_t *request; /* to the agent, until it has been repeated */
};

struct stopping {
    struct session *session;
    void (*callback)(void *userdata);
    void *userdata;
};

uint64_t network_take_turn(struct session *session) {
    uint64_t now = monotonic_now();
    bucket_take(&session->network.connections, now, 1,
                (double)MAX(session_limit(session, "connections_per_s"), 1));
    return bucket_wait(&session->network.connections, now, SECOND + 1);
}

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
        network_repair(session);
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

/* Returns the names of those that have a value now, as keys. */
static json_t *send_secrets(struct session *session) {
    json_t *names = json_object(), *shown;
    const char *name;
    json_object_foreach (json_object_get(session->settings, "secrets"), name, shown) {
        bool is_own = equal(json_get_string(shown, "owner"), "session");
        json_t *secret =
            json_object_get(is_own ? session->network.secrets : session->tenant->secrets, name);
        if (!json_get_string(secret, "value"))
            continue;
        json_t *order = json_pack("{s:s, s:s, s:O}", "op", "secret", "name", name, "placeholder",
                                  json_object_get(shown, "placeholder"));
        json_object_update_missing(order, secret);
        channel_send(session->network.gateway, order, NULL);
        json_object_set_new(names, name, json_true());
    }
    return names;
}

/* What the broker and earlier gateways have moved is no longer this one's to move. */
static json_t *gateway_limits(const struct session *session) {
    static const char *const names[] = {"egress_bytes", "download_bytes"};
    json_t *limits = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        int64_t left = (int64_t)session_limit(session, names[i]) -
                       traffic_count_elsewhere(&session->network.traffic, names[i]);
        json_object_set_new(limits, names[i], json_integer(MAX(left, 0)));
    }
    return limits;
}

void network_note_call(struct session *session, const char *scope, unsigned calls, uint64_t sent,
                       uint64_t received) {
    traffic_note_call(session, scope, calls, sent, received);
    if (session->network.gateway && session_is_live(session))
        channel_send(session->network.gateway,
                     json_pack("{s:s, s:o}", "op", "limit", "limits", gateway_limits(session)),
                     NULL);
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

static bool find_gateway(struct session *session) {
    int socket = gateway_connect(session->sandbox);
    if (socket < 0)
        return false;
    take_gateway(session, socket);
    channel_send(session->network.gateway, json_pack("{s:s}", "op", "report_names"), NULL);
    configure(session, ignore_reply, NULL);
    return true;
}

void network_set_authority(struct session *session, const char *seed) {
    struct digest bytes;
    if (!seed || !parse_hex(seed, &bytes, sizeof bytes))
        random_bytes(&bytes, sizeof bytes);
    session->network.authority = format_digest(bytes);
}

json_t *network_describe(const struct session *session) {
    const struct network *network = &session->network;
    return json_pack("{s:s, s:b, s:o*}", "authority", network->authority.text, "has_link",
                     network->has_link, "names", json_copy(network->names));
}

void network_load(struct session *session, const json_t *header) {
    network_set_authority(session, json_get_string(header, "authority"));
    session->network.has_link = json_get_bool(header, "has_link");
    json_decref(session->network.names);
    session->network.names = json_deep_copy(json_object_get(header, "names"));
}

void network_adopt(struct session *session) {
    if (!find_gateway(session) && session_allow_list(session))
        note_loss(session);
    broker_listen(session);
}

static void finish(struct application *application, const struct failure *failure) {
    application->callback(application->userdata, failure);
    session_unref(application->session);
    json_decref(application->request);
    free(application);
}

/* Returns false, having finished, after a failure or the session's end. */
static bool goes_on(struct application *application, const struct failure *failure) {
    struct failure ended;
    fail(&ended, -ESHUTDOWN, "the session has ended");
    if (failure || !session_is_live(application->session)) {
        finish(application, failure ?: &ended);
        return false;
    }
    return true;
}

static void on_guest_told(void *userdata, json_t *reply, const struct failure *failure) {
    struct application *application = userdata;
    if (!goes_on(application, failure))
        return;
    if (json_get_bool(reply, "needs_roots") && application->request) {
        json_object_set(application->request, "roots", egress_files()->all_roots);
        json_t *request = application->request;
        application->request = NULL;
        agent_ask(application->session->sandbox, request, 0, on_guest_told, application);
        return;
    }
    broker_listen(application->session);
    finish(application, NULL);
}

static void tell_guest(struct application *application, const char *certificate) {
    json_t *request = guest_instructions(application->session, certificate);
    application->request = json_incref(request);
    if (request)
        agent_ask(application->session->sandbox, request, 0, on_guest_told, application);
    else
        finish(application, NULL);
}

static void on_configured(void *userdata, json_t *reply, int socket) {
    struct failure failure;
    fail(&failure, -EIO, "the session's gateway does not answer");
    if (goes_on(userdata, reply ? NULL : &failure))
        tell_guest(userdata, json_get_string(reply, "certificate"));
}

static void on_gateway(void *userdata, int given, const struct failure *failure) {
    struct application *application = userdata;
    AUTO_CLOSE int socket = given;
    if (!goes_on(application, failure))
        return;
    traffic_note_new_gateway(&application->session->network.traffic);
    take_gateway(application->session, take_fd(&socket));
    restore_names(application->session);
    configure(application->session, on_configured, application);
}

static void on_firewall(void *userdata, const struct failure *failure) {
    struct application *application = userdata;
    if (goes_on(application, failure))
        gateway_start(application->session->sandbox, on_gateway, application);
}

void network_apply(struct session *session, network_callback *callback, void *userdata) {
    struct application *application = NEW(struct application);
    *application = (struct application){session_ref(session), callback, userdata};
    if (session->network.gateway)
        configure(session, on_configured, application);
    else if (session_allow_list(session) || session->network.has_link)
        firewall_require(on_firewall, application);
    else
        tell_guest(application, NULL);
}

static void on_last_report(void *userdata, json_t *reply, int socket) {
    AUTO_FREE struct stopping *stopping = userdata;
    channel_close(&stopping->session->network.gateway);
    stopping->callback(stopping->userdata);
}

void network_stop(struct session *session, void (*callback)(void *userdata), void *userdata) {
    broker_review(session);
    if (session->sandbox && sandbox_gateway_is_frozen(session->sandbox))
        channel_close(&session->network.gateway);
    if (!session->network.gateway) {
        callback(userdata);
        return;
    }
    struct stopping *stopping = NEW(struct stopping);
    *stopping = (struct stopping){session, callback, userdata};
    channel_lift_ration(session->network.gateway);
    channel_ask(session->network.gateway, json_pack("{s:s}", "op", "finish"), NULL,
                LAST_REPORT_PATIENCE, on_last_report, stopping);
}
