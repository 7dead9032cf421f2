#include "core/session/network/broker.h"

#include <sys/socket.h>

#include "core/db/audit_coalescing.h"
#include "core/db/switches.h"
#include "core/outbound/vault.h"
#include "core/sandbox/agent_call.h"
#include "core/sandbox/channel.h"
#include "core/sandbox/slots.h"
#include "core/session/network/accounting.h"
#include "core/session/network/decision.h"
#include "core/session/network/settings.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/rules.h"
#include "lib/text.h"
#include "mayfly/egress_protocol.h"

/* More wait in the guest. */
#define CALLS_AT_ONCE_MAX 8
#define RETRY_PERIOD (2 * SECOND)
#define AUDITED_PATH_MAX 256
/* A token is given up a little before it expires; one with no stated lifetime, soon. */
#define TOKEN_MARGIN_PART 0.1
#define TOKEN_USUAL_S 60
#define TOKEN_LONGEST_S 86400

struct call {
    struct link link;
    struct session *session;
    struct channel *channel;
    json_t *question,
        *scope_name;           /* once it has asked, and the second if that is one of its scopes */
    struct digest_text client; /* stands for the credentials that its token comes from */
    bool is_waiting;           /* for the vault or the audit */
    bool lacks_vault, is_granted;
};

static struct channel *broker;
/* By client: [token, when it expires]. */
static json_t *tokens;

static void on_broker_lost(void *unused) {
    log_error("the broker has gone. No session's call is served until the next start");
    channel_close(&broker);
}

void broker_start(void) {
    static const struct channel_handler handler = {NULL, on_broker_lost};
    broker = channel_open(service_take_socket(SERVICE_BROKER), &handler, NULL);
    tokens = json_object();
}

static void end_call(void *userdata) {
    struct call *call = userdata;
    channel_close(&call->channel);
    list_remove(&call->link);
    if (call->is_waiting)
        return;
    call->session->network.broker.call_count--;
    broker_listen(call->session);
    json_decref(call->question);
    json_decref(call->scope_name);
    session_unref(call->session);
    free(call);
}

static const struct scope *scope_of(const struct session *session, const char *name) {
    return json_lists(json_object_get(session->settings, "broker_scopes"), name) &&
                   json_lists(json_object_get(session->tenant->policy, "broker_scopes"), name)
               ? scope_find(name)
               : NULL;
}

static const json_t *stored_secret_of(const struct scope *scope) {
    AUTO_FREE char *copy = copy_string(scope->secret);
    char *name = copy;
    const struct tenant *owner = tenant_find(strsep(&name, "/"));
    return owner ? json_object_get(owner->secrets, name) : NULL;
}

/* NULL unless its secret is in the vault. */
static const char *reference_of(const struct scope *scope) {
    return after_prefix(scope->secret, SCOPE_VAULT_PREFIX)
               ?: json_get_string(stored_secret_of(scope), "vault");
}

static const char *secret_of(const struct scope *scope) {
    const char *reference = reference_of(scope);
    return reference ? vault_value(reference) : json_get_string(stored_secret_of(scope), "value");
}

/* What follows /SCOPE. */
static char *path_of(const struct call *call) {
    const char *target = json_get_string(call->question, "target"),
               *rest = target + 1 + strcspn(target + 1, "/?");
    return format_string("%s%s", *rest == '/' ? "" : "/", rest);
}

static void refuse(const struct call *call, unsigned status, const char *reason, const char *why) {
    channel_send(call->channel, json_pack("{s:i, s:s}", "status", status, "refusal", why), NULL);
    audit_coalesce(
        session_entry(call->session, "broker.denied", ACTOR_GUEST,
                      json_pack("{s:s, s:O*}", "reason", reason, "scope", call->scope_name)));
}

/* NULL, having refused. */
static const struct scope *check(const struct call *call) {
    const struct scope *scope =
        call->scope_name ? scope_of(call->session, json_string_value(call->scope_name)) : NULL;
    bool is_too_long = call->session->network.traffic.egress_bytes +
                           (json_get_integer(call->question, "bytes") & INT32_MAX) >
                       session_limit(call->session, "egress_bytes");
    const struct objection *objection =
        decide_for_now(call->session) ?: objection_named(is_too_long ? "egress-limit" : NULL);
    AUTO_JSON json_t *limits = scope ? scope_limits(scope) : NULL;
    AUTO_FREE char *path = path_of(call);
    const char *outside =
        request_rules_check(limits, json_get_string(call->question, "method"), path);
    if (!scope)
        refuse(call, 403, "no-scope",
               "the path must begin with one of this session's broker_scopes");
    else if (outside)
        refuse(call, 403, "outside-scope", outside);
    else if (objection)
        refuse(call, objection->status, objection->reason, objection->why);
    else if (call->lacks_vault)
        refuse(call, 503, "no-vault", "the vault does not give this scope's secret; try later");
    else if (!secret_of(scope))
        refuse(call, 503, "no-secret", "the operator has not stored this scope's secret");
    else
        return scope;
    return NULL;
}

static json_t *oauth_grant(struct call *call, const struct scope *scope) {
    const char *const parts[] = {scope->token_url, scope->client_id, scope->oauth_scope,
                                 secret_of(scope)};
    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        hasher_add_string(&hasher, parts[i]);
    call->client = format_digest(hasher_end(&hasher));
    const json_t *kept = json_object_get(tokens, call->client.text);
    bool is_fresh = (uint64_t)json_integer_value(json_array_get(kept, 1)) > monotonic_now();
    return json_pack("{s:s, s:s, s:s, s:O*}", "token_url", scope->token_url, "client_id",
                     scope->client_id, "oauth_scope", scope->oauth_scope, "token",
                     is_fresh ? json_array_get(kept, 0) : NULL);
}

static void grant(struct call *call, const struct scope *scope) {
    struct session *session = call->session;
    AUTO_FREE char *path = path_of(call);
    size_t base = strlen(scope->url) - (scope->url[strlen(scope->url) - 1] == '/');
    json_t *packet = json_pack("{s:o, s:s, s:s, s:s, s:O*, s:I}", "url",
                               json_sprintf("%.*s%s", (int)base, scope->url, path), "header",
                               scope->header, "prefix", scope->prefix, "secret", secret_of(scope),
                               "roots", egress_files()->own_roots, "download_bytes",
                               (json_int_t)(session_limit(session, "download_bytes") -
                                            session->network.traffic.download_bytes));
    if (*scope->token_url)
        json_object_update_new(packet, oauth_grant(call, scope));
    call->is_granted = true;
    traffic_note_call(session, scope->name, 1, json_get_integer(call->question, "bytes"), 0);
    channel_send(call->channel, packet, NULL);
}

static void on_audited(void *userdata, json_t *rows, const struct failure *failure) {
    struct call *call = userdata;
    call->is_waiting = false;
    const struct scope *scope = call->channel && !failure ? check(call) : NULL;
    if (scope)
        grant(call, scope);
    else if (!call->channel || failure)
        end_call(call);
}

/* Past the session's budget of records, calls are only counted. */
static void consider(struct call *call) {
    const struct scope *scope = check(call);
    if (!scope)
        return;
    if (!traffic_may_record(&call->session->network.traffic)) {
        grant(call, scope);
        return;
    }
    AUTO_FREE char *path = path_of(call);
    call->is_waiting = true;
    audit_record(
        session_entry(call->session, "broker.call", ACTOR_GUEST,
                      json_pack("{s:O, s:O, s:o}", "scope", call->scope_name, "method",
                                json_object_get(call->question, "method"), "path",
                                json_repaired(path, MIN(strcspn(path, "?"), AUDITED_PATH_MAX)))),
        on_audited, call);
}

WAITS static void fetch_and_consider(void *userdata) {
    struct call *call = userdata;
    call->is_waiting = true;
    call->lacks_vault = vault_fetch(reference_of(scope_find(json_string_value(call->scope_name))),
                                    vault_refresh_period(), IGNORED) < 0;
    call->is_waiting = false;
    if (call->channel)
        consider(call);
    else
        end_call(call);
}

static void on_question(struct call *call, json_t *question) {
    const char *target = json_get_string(question, "target");
    if (!target || *target != '/' || !json_get_string(question, "method")) {
        end_call(call);
        return;
    }
    AUTO_FREE char *name = format_string("%.*s", (int)strcspn(target + 1, "/?"), target + 1);
    const struct scope *scope = scope_of(call->session, name);
    call->question = json_incref(question);
    call->scope_name = scope ? json_string(scope->name) : NULL;
    if (scope && reference_of(scope))
        task_start(fetch_and_consider, call);
    else
        consider(call);
}

static void keep_token(const struct call *call, const json_t *packet) {
    double lifetime =
        MIN(MAX(json_get_number(packet, "lifetime_s", 0), 0) ?: TOKEN_USUAL_S, TOKEN_LONGEST_S);
    uint64_t usable = lifetime * (1 - TOKEN_MARGIN_PART) * SECOND;
    uint64_t until = monotonic_now() + usable;
    if (json_object_size(tokens) > SCOPES_MAX)
        json_object_clear(tokens);
    json_object_set_new(tokens, call->client.text,
                        json_pack("[s, I]", json_get_string(packet, "token"), (json_int_t)until));
}

static void on_packet(void *userdata, json_t *packet) {
    struct call *call = userdata;
    const char *name = json_get_string(packet, "op");
    if (equal(name, "call") && !call->question) {
        on_question(call, packet);
        return;
    }
    if (equal(name, "token") && *call->client.text) {
        keep_token(call, packet);
        return;
    }
    if (call->is_granted)
        traffic_note_call(call->session, json_string_value(call->scope_name), 0, 0,
                          json_get_integer(packet, "bytes"));
    if (equal(name, "received") && call->session->network.traffic.download_bytes <
                                       session_limit(call->session, "download_bytes"))
        return;
    if (json_get_integer(packet, "status") == 401)
        json_object_del(tokens, call->client.text);
    end_call(call);
}

static void hand_over(struct session *session, int given) {
    static const struct channel_handler handler = {on_packet, end_call, 8 * SECRET_BYTES_MAX,
                                                   .packets_per_s = 10};
    AUTO_CLOSE int guest = given;
    int ends[2];
    if (!broker || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    struct call *call = NEW(struct call);
    call->session = session_ref(session);
    call->channel = channel_open(ends[0], &handler, call);
    list_append(&session->network.broker.calls, &call->link);
    session->network.broker.call_count++;
    channel_send(broker, json_object(), &(struct message_fds){{take_fd(&guest), ends[1]}, 2});
}

static void on_rested(struct timer *timer) {
    broker_listen(CONTAINER_OF(timer, struct session, network.broker.timer));
}

static bool on_caller(void *userdata, const struct frame *frame) {
    struct session *session = userdata;
    if (frame->kind != FRAME_REPLY)
        return frame->kind == FRAME_HEARTBEAT;
    hand_over(session, agent_call_take_socket(&session->network.broker.waiting));
    timer_start(&session->network.broker.timer, traffic_take_connection(session), on_rested);
    return true;
}

static void on_failed(void *userdata, const struct failure *failure) {
    struct session *session = userdata;
    session->network.broker.waiting = NULL;
    timer_start(&session->network.broker.timer, RETRY_PERIOD, on_rested);
}

void broker_listen(struct session *session) {
    static const struct agent_handler handler = {on_caller, on_failed, .is_own = true};
    struct broker_calls *desk = &session->network.broker;
    if (session_is_live(session) && session->sandbox &&
        json_array_size(json_object_get(session->settings, "broker_scopes")) > 0 &&
        !desk->waiting && !timer_is_running(&desk->timer) && desk->call_count < CALLS_AT_ONCE_MAX)
        desk->waiting = agent_call_open(session->sandbox, json_pack("{s:s}", "op", "broker"),
                                        &handler, session);
}

void broker_review(struct session *session) {
    struct broker_calls *desk = &session->network.broker;
    if (!session_is_live(session)) {
        agent_call_close(&desk->waiting);
        timer_stop(&desk->timer);
    }
    LIST_FOR_EACH (struct call, call, &desk->calls, link)
        if (!session_is_live(session) ||
            (call->is_granted && (switch_is_on(SWITCH_EGRESS_CUT) ||
                                  !scope_of(session, json_string_value(call->scope_name)))))
            end_call(call);
}
