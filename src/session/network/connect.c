#include "session/network/connect.h"

#include "base/address.h"
#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "isolation/channel.h"
#include "isolation/slots.h"
#include "mayfly/egress_protocol.h"
#include "session/network/blocklist.h"
#include "session/network/decision.h"
#include "session/network/settings.h"
#include "session/network/wall.h"
#include "session/session.h"
#include "session/signs.h"

/* Longer than the connector takes to give up by itself. */
#define DIAL_PATIENCE (40 * SECOND)

/* The steps follow each other from the bottom of this file to its top. */
struct attempt {
    struct session *session;
    unsigned gateway_number;
    json_int_t id;
    char host[HOST_CHARS_MAX + 1];
    unsigned port;
    struct timer timer;
};

static struct channel *connector;

static void on_connector_lost(void *unused) {
    log_error("the connector has gone. No session gets a new connection until the next start");
    channel_close(&connector);
}

void connector_start(void) {
    static const struct channel_handler handler = {NULL, on_connector_lost, REPORT_BYTES_MAX,
                                                   .takes_sockets = true};
    connector = channel_open(service_take_socket(SERVICE_CONNECTOR), &handler, NULL);
}

/* Sending comes first, since the detectors may end the session. */
static void refuse(struct session *session, json_int_t id, const char *host, unsigned port,
                   const struct objection *objection, const char *cause) {
    struct destination_text destination = destination_of(host, port);
    channel_send(session->network.gateway,
                 json_pack("{s:I, s:i, s:o}", "id", id, "status", objection->status, "refusal",
                           json_sprintf("%s is refused: %s%s%s", destination.text, objection->why,
                                        cause ? ": " : "", cause ?: "")),
                 NULL);
    traffic_note_refusal(session, host, port, objection->reason);
    if (objection->is_probe && port != ANY_PORT)
        abuse_note_probe(session, destination.text);
}

static void note_signs(struct session *session, const char *host) {
    if (sign_of_host(host))
        abuse_note_sign(session, sign_of_host(host), "network");
    if (sign_of_sharing(host) && !session_names_host(session, host, ANY_PORT))
        abuse_note_sharing(session, sign_of_sharing(host));
}

void answer_lookup(struct session *session, const json_t *question, const char *host) {
    const struct objection *objection = decide(session, host, ANY_PORT);
    if (objection)
        refuse(session, json_get_integer(question, "id"), host, ANY_PORT, objection, NULL);
    else
        channel_send(session->network.gateway,
                     json_pack("{s:I}", "id", json_get_integer(question, "id")), NULL);
    note_signs(session, host);
}

static void finish(struct attempt *attempt) {
    attempt->session->network.attempts--;
    session_unref(attempt->session);
    free(attempt);
}

/* After each wait the decision is made again. Returns false, having finished, unless it stands. */
static bool goes_on(struct attempt *attempt, const char *reason, const char *cause) {
    struct session *session = attempt->session;
    if (session_is_live(session) && session->network.gateway &&
        session->network.gateway_number == attempt->gateway_number) {
        const struct objection *objection =
            decide(session, attempt->host, attempt->port) ?: objection_named(reason);
        if (!objection)
            return true;
        refuse(session, attempt->id, attempt->host, attempt->port, objection, cause);
    }
    finish(attempt);
    return false;
}

static void on_dialled(void *userdata, json_t *reply, int given) {
    struct attempt *attempt = userdata;
    AUTO_CLOSE int socket = given;
    struct address address = {0};
    const struct objection *objection = objection_named(json_get_string(reply, "reason"));
    const char *reason = objection && objection->why ? objection->reason : "unwalled";
    if (socket >= 0 && address_parse(json_get_string(reply, "address") ?: "", &address))
        reason = blocklist_blocks(address_format(&address).text) ? "blocked-address" : NULL;
    if (!goes_on(attempt, socket == -EMFILE ? "unreachable" : reason,
                 socket == -EMFILE ? "the host is out of descriptors"
                                   : json_get_string(reply, "cause")))
        return;
    struct network *network = &attempt->session->network;
    traffic_note_allowed(&network->traffic, attempt->host, attempt->port,
                         address_format(&address).text);
    channel_send(
        network->gateway,
        json_pack("{s:I, s:s}", "id", attempt->id, "address", address_format(&address).text),
        &(struct message_fds){{take_fd(&socket)}, 1});
    finish(attempt);
}

static void on_walled(void *userdata, const struct failure *failure) {
    struct attempt *attempt = userdata;
    if (!goes_on(attempt, failure || !connector ? "unwalled" : NULL, NULL))
        return;
    bool is_exempt = host_rules_match(egress_files()->exempt, attempt->host, attempt->port);
    channel_ask(connector,
                json_pack("{s:s, s:i, s:O, s:o*}", "host", attempt->host, "port", attempt->port,
                          "blocked", blocklist_ranges(), "addresses",
                          is_exempt ? wall_addresses_of(attempt->host) : NULL),
                NULL, DIAL_PATIENCE, on_dialled, attempt);
}

static bool is_one_too_many(const struct attempt *attempt) {
    const struct traffic *traffic = &attempt->session->network.traffic;
    return traffic->allowed_count >= DESTINATIONS_MAX &&
           !traffic_is_allowed(traffic, attempt->host, attempt->port);
}

static void on_audited(void *userdata, json_t *rows, const struct failure *failure) {
    struct attempt *attempt = userdata;
    if (!goes_on(attempt,
                 failure                    ? "unrecorded"
                 : is_one_too_many(attempt) ? "destination-limit"
                                            : NULL,
                 NULL))
        return;
    traffic_note_allowed(&attempt->session->network.traffic, attempt->host, attempt->port, NULL);
    wall_require(on_walled, attempt);
}

/* Even the query for the name leaves the host, so the record comes before it. */
static void on_turn(struct timer *timer) {
    struct attempt *attempt = CONTAINER_OF(timer, struct attempt, timer);
    if (!goes_on(attempt, is_one_too_many(attempt) ? "destination-limit" : NULL, NULL))
        return;
    if (traffic_is_allowed(&attempt->session->network.traffic, attempt->host, attempt->port))
        wall_require(on_walled, attempt);
    else
        audit_record(session_entry(attempt->session, "egress.allowed", ACTOR_GUEST,
                                   json_pack("{s:s, s:s}", "destination",
                                             destination_of(attempt->host, attempt->port).text,
                                             "host", attempt->host)),
                     on_audited, attempt);
}

/* An honest gateway has no more attempts than connections; another's are left unanswered. */
void answer_connect(struct session *session, const json_t *question, const char *host,
                    unsigned port) {
    struct network *network = &session->network;
    if (network->attempts >= GATEWAY_CONNECTIONS_MAX)
        return;
    network->attempts++;
    struct attempt *attempt = NEW(struct attempt);
    *attempt = (struct attempt){session_ref(session), network->gateway_number,
                                json_get_integer(question, "id"), .port = port};
    snprintf(attempt->host, sizeof attempt->host, "%s", host);
    if (goes_on(attempt, NULL, NULL))
        timer_start(&attempt->timer, network_take_turn(session), on_turn);
}
