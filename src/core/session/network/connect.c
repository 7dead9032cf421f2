#include "core/session/network/connect.h"

#include "core/sandbox/agent_call.h"
#include "core/sandbox/channel.h"
#include "core/session/abuse.h"
#include "core/session/network/accounting.h"
#include "core/session/network/blocklist.h"
#include "core/session/network/connector.h"
#include "core/session/network/decision.h"
#include "core/session/network/firewall.h"
#include "core/session/network/settings.h"
#include "core/session/signatures.h"
#include "lib/address.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/rules.h"
#include "lib/text.h"
#include "mayfly/egress_protocol.h"

/* Further ones reach the gateway at once, and no exec. */
#define REFUSALS_AT_AGENT_MAX 32

/* Of a gateway. */
struct question {
    json_int_t id;
    unsigned guest_port; /* of the socket that waits for the answer; zero if it is not known */
    bool is_over_udp;
};

/* A refusal, on its way past the agent to the gateway. */
struct refusal {
    struct session *session;
    unsigned gateway_number;
    json_t *answer;
};

/* A guest decides how many of these wait, so they are callbacks, and not tasks with stacks. */
struct attempt {
    struct session *session;
    unsigned gateway_number;
    struct question question;
    char host[HOST_CHARS_MAX + 1];
    unsigned port;
    /* For a lookup of records in place of a connection: their type, and their own name. */
    const char *records;
    char name[HOST_CHARS_MAX + 1];
    struct timer timer;
};

static struct question question_of(const json_t *packet) {
    return (struct question){json_get_integer(packet, "id"),
                             json_get_integer(packet, "guest_port") & UINT16_MAX,
                             json_get_bool(packet, "is_over_udp")};
}

static void on_agent_told(void *userdata, json_t *reply, const struct failure *failure) {
    AUTO_FREE struct refusal *refusal = userdata;
    AUTO_SESSION struct session *session = refusal->session;
    struct network *network = &session->network;
    network->refusals_at_agent--;
    if (network->gateway && network->gateway_number == refusal->gateway_number)
        channel_send(network->gateway, refusal->answer, NULL);
    else
        json_decref(refusal->answer);
}

/* While the program still waits on its socket, the agent can tell whose that is. Sending comes
 * first, since the detectors may end the session. */
static void refuse(struct session *session, struct question question, const char *host,
                   unsigned port, const struct objection *objection, const char *cause) {
    struct network *network = &session->network;
    struct destination_text destination = destination_of(host, port);
    json_t *answer =
        json_pack("{s:I, s:i, s:o}", "id", question.id, "status", objection->status, "refusal",
                  json_sprintf("%s is refused: %s%s%s", destination.text, objection->why,
                               cause ? ": " : "", cause ?: ""));
    if (question.guest_port && network->refusals_at_agent < REFUSALS_AT_AGENT_MAX) {
        struct refusal *refusal = NEW(struct refusal);
        *refusal = (struct refusal){session_ref(session), network->gateway_number, answer};
        network->refusals_at_agent++;
        agent_inquire(session->sandbox,
                      json_pack("{s:s, s:s, s:s, s:i, s:b}", "op", "refused", "destination",
                                destination.text, "reason", objection->reason, "port",
                                question.guest_port, "is_over_udp", question.is_over_udp),
                      on_agent_told, refusal);
    } else {
        channel_send(network->gateway, answer, NULL);
    }
    traffic_note_refusal(session, host, port, objection->reason);
    if (objection->is_probe && port != ANY_PORT)
        abuse_note_probe(session, destination.text);
}

static void note_signatures(struct session *session, const char *host) {
    if (signature_of_host(host))
        abuse_note_signature(session, signature_of_host(host), "network");
    if (signature_of_sharing(host) && !session_names_host(session, host, ANY_PORT))
        abuse_note_sharing(session, signature_of_sharing(host));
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
            decide(session, attempt->host, attempt->port)
                ?: (attempt->records ? decide_for_now(session) : NULL) ?: objection_named(reason);
        if (!objection)
            return true;
        refuse(session, attempt->question, attempt->host, attempt->port, objection, cause);
    }
    finish(attempt);
    return false;
}

static bool is_one_too_many(const struct attempt *attempt) {
    const struct traffic *traffic = &attempt->session->network.traffic;
    return traffic->allowed_count >= DESTINATIONS_MAX &&
           !traffic_is_allowed(traffic, attempt->host, attempt->port);
}

static void begin(struct attempt planned), on_turn(struct timer *timer),
    on_firewall(void *userdata, const struct failure *failure);
static query_callback on_audited;
static reply_callback on_dialled, on_looked_up;

/* A service's records lie under two labels, such as _mongodb._tcp, of a host that is allowed. */
static const char *host_of_records(const struct session *session, const char *name) {
    const char *host = name;
    for (int i = 0; i < 2 && *host == '_' && strchr(host, '.') && decide(session, host, ANY_PORT);
         i++)
        host = strchr(host, '.') + 1;
    return host;
}

void answer_lookup(struct session *session, const json_t *question, const char *name) {
    const char *type = json_get_string(question, "records");
    const char *host = type ? host_of_records(session, name) : name;
    const struct objection *objection = decide(session, host, ANY_PORT);
    struct attempt lookup = {session, .question = question_of(question),
                             .records = equal(type, "srv") ? "srv" : "txt"};
    snprintf(lookup.host, sizeof lookup.host, "%s", host);
    snprintf(lookup.name, sizeof lookup.name, "%s", name);
    /* apt would follow such a record to another name, and then be refused for its Host header. */
    bool is_of_web = equal(type, "srv") &&
                     (after_prefix(name, "_http._tcp.") || after_prefix(name, "_https._tcp."));
    if (type && !objection && !is_of_web)
        begin(lookup);
    else if (objection)
        refuse(session, lookup.question, host, ANY_PORT, objection, NULL);
    else
        channel_send(session->network.gateway,
                     json_pack("{s:I}", "id", json_get_integer(question, "id")), NULL);
    note_signatures(session, host);
}

void answer_connect(struct session *session, const json_t *question, const char *host,
                    unsigned port) {
    struct attempt planned = {session, .question = question_of(question), .port = port};
    snprintf(planned.host, sizeof planned.host, "%s", host);
    begin(planned);
}

/* An honest gateway has no more attempts than connections; another's are left unanswered. */
static void begin(struct attempt planned) {
    struct network *network = &planned.session->network;
    if (network->attempts >= GATEWAY_CONNECTIONS_MAX)
        return;
    network->attempts++;
    struct attempt *attempt = NEW(struct attempt);
    *attempt = planned;
    attempt->gateway_number = network->gateway_number;
    session_ref(attempt->session);
    if (goes_on(attempt, NULL, NULL))
        timer_start(&attempt->timer, traffic_take_connection(planned.session), on_turn);
}

/* Even the query for the name leaves the host, so the record comes before it. */
static void on_turn(struct timer *timer) {
    struct attempt *attempt = CONTAINER_OF(timer, struct attempt, timer);
    if (!goes_on(attempt, is_one_too_many(attempt) ? "destination-limit" : NULL, NULL))
        return;
    if (traffic_is_allowed(&attempt->session->network.traffic, attempt->host, attempt->port))
        firewall_require(on_firewall, attempt);
    else
        audit_record(session_entry(attempt->session, "egress.allowed", ACTOR_GUEST,
                                   json_pack("{s:s, s:s}", "destination",
                                             destination_of(attempt->host, attempt->port).text,
                                             "host", attempt->host)),
                     on_audited, attempt);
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
    firewall_require(on_firewall, attempt);
}

/* A preset's host is reached at its mirror, or else through the proxy, and never past them. */
static json_t *plan_dial(const char *host, unsigned port) {
    const struct egress_files *files = egress_files();
    const json_t *preset = preset_of(files->presets, host, port);
    const char *mirror =
        port == HTTP_PORT || port == HTTPS_PORT ? json_get_string(preset, "mirror") : NULL;
    bool uses_proxy = preset && !mirror && files->proxy;
    char proxy[HOST_CHARS_MAX + 1];
    unsigned first_port =
        uses_proxy ? host_rule_split(json_string_value(files->proxy), proxy) : port;
    const char *first_host = uses_proxy ? proxy : mirror ?: host;
    bool is_internal = mirror || uses_proxy || host_rules_match(files->exempt, host, port);
    return json_pack("{s:s, s:i, s:o*, s:s*}", "host", first_host, "port", first_port, "addresses",
                     is_internal ? firewall_addresses_of(first_host) : NULL, "tunnel_to",
                     uses_proxy ? destination_of(host, port).text : NULL);
}

static void on_firewall(void *userdata, const struct failure *failure) {
    struct attempt *attempt = userdata;
    if (!goes_on(attempt, failure || !connector_is_up() ? "unwalled" : NULL, NULL))
        return;
    if (attempt->records)
        connector_ask(json_pack("{s:s, s:s, s:b}", "host", attempt->name, "records",
                                attempt->records, "must_be_public",
                                !session_names_host(attempt->session, attempt->host, ANY_PORT)),
                      on_looked_up, attempt);
    else
        connector_ask(plan_dial(attempt->host, attempt->port), on_dialled, attempt);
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
    channel_send(network->gateway,
                 json_pack("{s:I, s:s}", "id", attempt->question.id, "address",
                           address_format(&address).text),
                 &(struct message_fds){{take_fd(&socket)}, 1});
    finish(attempt);
}

static void on_looked_up(void *userdata, json_t *reply, int given) {
    struct attempt *attempt = userdata;
    AUTO_CLOSE int unused = given;
    const json_t *records = json_object_get(reply, "records");
    bool is_blocked = equal(json_get_string(reply, "reason"), "blocked-address");
    if (!goes_on(attempt,
                 records      ? NULL
                 : is_blocked ? "blocked-address"
                              : "unresolved",
                 json_get_string(reply, "cause")))
        return;
    channel_send(attempt->session->network.gateway,
                 json_pack("{s:I, s:O, s:b}", "id", attempt->question.id, "records", records,
                           "is_missing", json_get_bool(reply, "is_missing")),
                 NULL);
    finish(attempt);
}
