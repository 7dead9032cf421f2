#include "core/http/routes.h"

#include "core/fleet/peers.h"
#include "core/http/e2b/routes.h"
#include "core/http/fleet/gather.h"
#include "core/http/fleet/peer.h"
#include "core/http/fleet/routing.h"
#include "core/http/preview/visits.h"
#include "core/http/proxy/relay.h"
#include "core/http/server/auth.h"
#include "core/http/server/awake.h"
#include "core/http/server/body.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/server/tracing.h"
#include "core/http/server/url.h"
#include "core/http/v1/attachments.h"
#include "core/http/v1/audit.h"
#include "core/http/v1/billing.h"
#include "core/http/v1/checks.h"
#include "core/http/v1/console.h"
#include "core/http/v1/contexts.h"
#include "core/http/v1/egress.h"
#include "core/http/v1/events.h"
#include "core/http/v1/execs.h"
#include "core/http/v1/files.h"
#include "core/http/v1/host.h"
#include "core/http/v1/hosts.h"
#include "core/http/v1/images.h"
#include "core/http/v1/metrics.h"
#include "core/http/v1/network_plan.h"
#include "core/http/v1/openapi.h"
#include "core/http/v1/own_dialect.h"
#include "core/http/v1/ports.h"
#include "core/http/v1/previews.h"
#include "core/http/v1/secrets.h"
#include "core/http/v1/sessions.h"
#include "core/http/v1/sign_in.h"
#include "core/http/v1/snapshots.h"
#include "core/http/v1/tenants.h"
#include "core/http/v1/tokens.h"
#include "core/http/v1/transfer.h"
#include "core/http/v1/volumes.h"
#include "core/http/v1/webhooks.h"
#include "core/session/records.h"
#include "lib/allocate.h"
#include "lib/metrics.h"
#include "lib/text.h"
#include "lib/trace.h"

#define SESSION "/v1/sessions/{id}"
#define EXEC SESSION "/execs/{exec_id}"
#define FILES SESSION "/files/{path*}"
#define CONTEXT SESSION "/contexts/{context}"
#define IMAGE "/v1/images/{image}"
#define VOLUME TENANT "/volumes/{volume}"
#define SNAPSHOT "/v1/snapshots/{snapshot}"
#define TENANT "/v1/tenants/{name}"
#define ADMIN .access = ACCESS_ADMIN
#define PAGING " limit cursor "

static const struct route routes[] = {
    {"GET", "/healthz", get_health, .access = ACCESS_PUBLIC},
    {"GET", "/readyz", get_readiness, .access = ACCESS_PUBLIC},
    {"GET", "/openapi.json", get_openapi, .access = ACCESS_PUBLIC},
    {"GET", CONSOLE_PATH "/{path*}", get_console_file, .access = ACCESS_PUBLIC},
    {"GET", "/v1/sign-in", list_providers, .access = ACCESS_PUBLIC},
    {"POST", "/v1/sign-in", sign_in, .fields = sign_in_fields, .body_max = SIGN_IN_BODY_MAX,
     .access = ACCESS_PUBLIC},
    {"POST", "/v1/sign-in/links", create_sign_in_link},
    {"GET", "/v1/identity", get_identity},
    {"GET", "/metrics", get_metrics, .access = ACCESS_METRICS},
    {"GET", "/v1/host", get_host, ADMIN},
    {"GET", "/v1/host/checks", check_host_settings, ADMIN},
    {"POST", "/v1/host/drain", set_drain, ADMIN},
    {"DELETE", "/v1/host/drain", set_drain, ADMIN},
    {"POST", "/v1/host/egress-cut", set_egress_cut, ADMIN},
    {"DELETE", "/v1/host/egress-cut", set_egress_cut, ADMIN},
    {"GET", "/v1/host/blocked", list_blocked, .query = PAGING, ADMIN},
    {"PUT", "/v1/host/blocked/{entry*}", set_blocked, ADMIN},
    {"DELETE", "/v1/host/blocked/{entry*}", set_blocked, ADMIN},
    {"GET", "/v1/hosts", list_hosts, .query = PAGING, ADMIN},
    {"DELETE", "/v1/hosts/{name}", forget_host, ADMIN},
    {"GET", "/v1/audit", search_audit,
     .query = PAGING "session tenant destination since kind order ", .names_tenant = true,
     .gathers = &audit_gathering},
    {"GET", "/v1/events", follow_events, .query = " tenant after since ", .names_tenant = true},
    {"GET", "/v1/usage", report_usage, .query = " from to by tenant format ", .names_tenant = true},

    {"GET", "/v1/images", list_images, .query = PAGING},
    {"POST", "/v1/images", import_image, .fields = image_fields, .names_tenant = true},
    {"GET", IMAGE, get_image},
    {"GET", IMAGE "/log", get_image_log, .query = " after ", .follows_import = true},
    {"DELETE", IMAGE, delete_image},
    {"PUT", IMAGE "/archive", put_image_archive, .streams_body = true, .follows_import = true},
    {"POST", IMAGE "/waive", waive_image},
    {"POST", IMAGE "/publish", publish_image, .query = " zone "},
    {"DELETE", IMAGE "/publish", publish_image, .query = " zone "},

    {"GET", "/v1/tenants", list_tenants, .query = PAGING},
    {"PUT", TENANT, put_tenant, .fields = tenant_fields, ADMIN},
    {"GET", TENANT, get_tenant, .names_tenant = true},
    {"DELETE", TENANT, delete_tenant, ADMIN},
    {"DELETE", TENANT "/flag", unflag_tenant, ADMIN},
    {"DELETE", TENANT "/key", delete_key, ADMIN},
    {"GET", TENANT "/secrets", list_secrets, .query = PAGING, .names_tenant = true},
    {"PUT", TENANT "/secrets/{secret}", put_secret, .fields = secret_fields, .names_tenant = true},
    {"DELETE", TENANT "/secrets/{secret}", delete_secret, .names_tenant = true},
    {"GET", TENANT "/webhooks", list_webhooks, .query = PAGING, .names_tenant = true},
    {"PUT", TENANT "/webhooks/{webhook}", put_webhook, .fields = webhook_fields,
     .names_tenant = true},
    {"DELETE", TENANT "/webhooks/{webhook}", delete_webhook, .names_tenant = true},
    {"GET", TENANT "/volumes", list_volumes, .query = PAGING, .names_tenant = true},
    {"POST", TENANT "/volumes", create_volume, .fields = volume_fields, .names_tenant = true},
    {"GET", VOLUME, get_volume, .names_tenant = true},
    {"PUT", VOLUME, put_volume, .query = " size_bytes ", .streams_body = true,
     .names_tenant = true},
    {"DELETE", VOLUME, delete_volume, .names_tenant = true},
    {"DELETE", VOLUME "/writer", release_volume, .names_tenant = true},
    {"POST", "/v1/tokens", create_token, .fields = token_fields, ADMIN},
    {"GET", "/v1/tokens", list_tokens, .query = PAGING, ADMIN},
    {"DELETE", "/v1/tokens/{id}", revoke_token, ADMIN},

    {"GET", "/v1/snapshots", list_snapshots, .query = PAGING "tenant session name ",
     .names_tenant = true},
    {"GET", SNAPSHOT, serve_snapshot, .names_tenant = true},
    {"DELETE", SNAPSHOT, serve_snapshot, .names_tenant = true},

    {"POST", "/v1/sessions", create_session, .fields = session_fields, .names_tenant = true,
     .creates = true},
    {"GET", "/v1/sessions", list_sessions, .query = PAGING "state label tenant load order ",
     .names_tenant = true, .gathers = &session_gathering},
    {"GET", SESSION, get_session, ANY_SESSION},
    {"DELETE", SESSION, delete_session, ANY_SESSION},
    {"PATCH", SESSION, change_session, LIVE_SESSION, .fields = change_fields},
    {"POST", SESSION "/pause", pause_session, LIVE_SESSION, .fields = pause_fields},
    {"POST", SESSION "/resume", resume_session, LIVE_SESSION},
    {"POST", SESSION "/restart", restart_session, LIVE_SESSION},
    {"POST", SESSION "/snapshot", take_snapshot, LIVE_SESSION, .fields = snapshot_fields},
    {"POST", SESSION "/fork", fork_session, LIVE_SESSION, .fields = fork_fields},
    {"POST", SESSION "/commit", commit_volumes, LIVE_SESSION},
    {"GET", SESSION "/usage", get_usage, ANY_SESSION},
    {"GET", SESSION "/readings", get_readings, ANY_SESSION, .only_watches = true},
    {"GET", SESSION "/console", get_console, ANY_SESSION, ADMIN},
    {"GET", SESSION "/jail", check_session_jail, AWAKE_SESSION, ADMIN},

    {"POST", SESSION "/exec", start_exec, AWAKE_SESSION, .fields = exec_fields,
     .body_max = EXEC_BODY_MAX},
    {"GET", SESSION "/execs", list_execs, AWAKE_SESSION, PAGING},
    {"GET", EXEC, get_exec, AWAKE_SESSION, " wait_s "},
    {"GET", EXEC "/events", get_exec_events, AWAKE_SESSION},
    {"POST", EXEC "/stdin", send_exec_input, AWAKE_SESSION, " close ", .streams_body = true},
    {"POST", EXEC "/signal", signal_exec, AWAKE_SESSION, .fields = signal_fields},
    {"POST", EXEC "/resize", resize_exec, AWAKE_SESSION, .fields = terminal_fields},
    {"GET", SESSION "/contexts", list_contexts, AWAKE_SESSION, PAGING},
    {"DELETE", SESSION "/contexts", end_context, AWAKE_SESSION},
    {"GET", CONTEXT, list_contexts, AWAKE_SESSION},
    {"DELETE", CONTEXT, end_context, AWAKE_SESSION},
    {"POST", CONTEXT "/restart", end_context, AWAKE_SESSION},
    {"GET", SESSION "/ports/{port}", open_port, AWAKE_SESSION, .upgrades = true},
    {"POST", SESSION "/previews", create_preview, LIVE_SESSION, .fields = preview_fields},
    {"DELETE", SESSION "/previews/{port}", delete_preview, LIVE_SESSION},

    {"GET", FILES, get_file, AWAKE_SESSION, PAGING "path user "},
    {"PUT", FILES, put_file, AWAKE_SESSION, " path user mode extract ", .streams_body = true},
    {"DELETE", FILES, delete_file, AWAKE_SESSION, " path user recursive "},
    {"GET", SESSION "/watch/{path*}", watch_folder, AWAKE_SESSION, " path user recursive "},
    {0},
};

static const struct route *const tables[] = {routes, e2b_routes, preview_routes};

#define FOR_EACH_ROUTE(each)                                    \
    for (size_t table = 0; table < ARRAY_SIZE(tables); table++) \
        for (const struct route *(each) = tables[table]; (each)->method; (each)++)

WAITS static void handle(struct request *request) {
    const struct event_format *events = request->dialect->events;
    if (events && !events->paused &&
        peer_is_genuine(request_header(request, PICK_UP_PROOF_HEADER)) &&
        request_header(request, PICK_UP_HEADER))
        pick_up_exec(request);
    else
        request->route->handle(request);
}

WAITS static void resume_and_handle(struct request *request) {
    json_t *problem = require_awake(request);
    if (problem)
        reply_problem(request, problem);
    else
        handle(request);
}

/* `session` is NULL if there is none. */
WAITS static void serve_session(struct request *request, struct session *session) {
    if (token_is_visitors(request->token) &&
        ((!session && refuse_if_elsewhere(request)) || !admit_visitor(request, session)))
        return;
    /* One that the daemon runs for a purpose of its own is out of its tenant's reach. */
    bool is_hidden = session && json_object_get(session->settings, "purpose") &&
                     request->token->role != ROLE_ADMIN;
    struct tenant *tenant =
        session && !is_hidden ? token_tenant(request->token, session_tenant_name(session)) : NULL;
    if (!act_for(request, tenant))
        return;
    if (!session && refuse_if_elsewhere(request))
        return;
    if (!tenant) {
        /* Under no tenant, or the record would tell the caller that the session exists. */
        if (session)
            note_denial(request, "other-tenant", NULL);
        refuse(request, NOT_FOUND, "there is no session \"%.80s\"", request->parameters[0]);
        return;
    }
    request->session = session;
    session_begin_request(session);
    session->visits_open += request->is_visit;
    if (!authorize(request))
        return;
    if (request->route->session >= LIVE_SESSION && !session_is_live(session))
        reply_problem(request, problem_session_ended(session));
    else if (request->route->session >= LIVE_SESSION && session_is_paused(session) &&
             session->sandbox && session->sandbox->starved_since)
        refuse(request, STORE_UNAVAILABLE,
               "the session is paused until the store gives the rest of its memory");
    else if (request->route->session != AWAKE_SESSION || !session_is_paused(session))
        handle(request);
    else if (spend_audit(request))
        resume_and_handle(request);
}

WAITS static void serve_ended_session(struct request *request) {
    AUTO_JSON json_t *rows = NULL;
    if (!AWAIT_OR_REFUSE(request, &rows, record_find_ended, request->parameters[0]))
        return;
    AUTO_SESSION struct session *session =
        json_array_size(rows) > 0 ? record_to_session(json_array_get(rows, 0)) : NULL;
    serve_session(request, session);
}

WAITS static void find_session(struct request *request) {
    bool needs_session = request->route->session != NO_SESSION;
    struct session *session = needs_session ? session_in_memory(request->parameters[0]) : NULL;
    if (session)
        serve_session(request, session);
    else if (needs_session)
        serve_ended_session(request);
    else if (pass_on_for_tier(request) || gather(request))
        return;
    else if (!request->token || request->route->names_tenant || act_for(request, NULL))
        request->route->handle(request);
}

WAITS static void serve(void *userdata) {
    struct request *request = userdata;
    trace_bind(request->trace);
    find_session(request);
    trace_bind(NULL);
}

static void start_task(struct request *request) {
    task_start(serve, request);
}

static bool decode_parameters(struct request *request, const struct url_match *match) {
    const char *header = request->dialect->session_header;
    char **parameters = request->parameters;
    if (header)
        *parameters++ = copy_string(request_header(request, header) ?: "");
    for (size_t i = 0; i < match->count; i++) {
        const char *flaw =
            url_decode(match->parameters[i].start, match->parameters[i].size, &parameters[i]);
        if (flaw) {
            refuse(request, INVALID_REQUEST, "the path %s", flaw);
            return false;
        }
    }
    return true;
}

static void refuse_unrouted(struct request *request, const char *path) {
    AUTO_BUFFER struct buffer allowed = {0};
    struct url_match match;
    FOR_EACH_ROUTE (route)
        if (url_match(route->pattern, path, &match))
            buffer_printf(&allowed, "%s%s", allowed.size ? ", " : "", route->method);
    if (allowed.size == 0) {
        refuse(request, NOT_FOUND, "there is no route %.200s", path);
        return;
    }
    refuse(request, METHOD_NOT_ALLOWED, "this route takes %s", allowed.data);
    reply_header(request, "Allow", allowed.data);
}

static const struct route *find_route(const char *method, const char *path) {
    struct url_match unused;
    FOR_EACH_ROUTE (route)
        if ((equal(route->method, method) || equal(route->method, ANY_METHOD)) &&
            url_match(route->pattern, path, &unused))
            return route;
    return NULL;
}

static bool is_form(const struct request *request) {
    static const char form[] = "multipart/form-data";
    return strncasecmp(request_header(request, "Content-Type") ?: "", form, strlen(form)) == 0;
}

static void serve_here(struct request *request) {
    static const struct request_hooks without_body = {.body_end = start_task};
    request_hold(request, request->route->streams_body);
    if (request->route->streams_body && !request->route->dialect && is_form(request))
        refuse(request, INVALID_REQUEST,
               "the body must be the bytes themselves, not a form; with curl, use -T FILE or "
               "--data-binary @FILE in place of -F");
    else if (request->route->streams_body)
        start_task(request);
    else if (request->route->fields)
        body_read_json(request, start_task);
    else
        request_hook(request, &without_body, NULL);
}

/* Its route has been found, if it has one. */
static void admit(struct request *request) {
    struct url_match match = {0};
    if (!authenticate(request))
        return;
    if (!request->route) {
        refuse_unrouted(request, request->path);
        return;
    }
    tracing_begin(request);
    url_match(request->route->pattern, request->path, &match);
    if (authorize(request) && decode_parameters(request, &match) && query_read(request))
        route_in_fleet(request, serve_here);
}

static void begin_request(struct request *request, const char *path) {
    request->dialect = &own_dialect;
    bool is_from_previews = request_is_from_previews(request);
    if (!is_from_previews && peer_take_request(request))
        return;
    /* The server leaves out the body of a reply to HEAD. */
    const char *method = equal(request->method, "HEAD") ? "GET" : request->method;
    const struct route *route = request->route = find_route(method, path);
    request->dialect = route && route->dialect ? route->dialect : &own_dialect;
    /* A preview's origin is never the API's. */
    if (is_from_previews && !request->dialect->session_header && !request->dialect->admit) {
        refuse(request, NOT_FOUND, "there is no route %.200s under a preview's name", path);
        return;
    }
    if (route && route->access == ACCESS_PUBLIC)
        serve_here(request);
    else if (is_from_previews || !consult_provider(request, admit))
        admit(request);
}

static void end_request(struct request *request, unsigned status, bool is_whole) {
    if (status && !(request->route && request->route->access == ACCESS_PUBLIC))
        metric_add(METRIC_REPLIES, 1, "status=\"%u\"", status);
    transfer_end(request, status, is_whole);
    tracing_end(request, status);
    if (request->session) {
        request->session->visits_open -= request->is_visit;
        session_end_request(request->session, !request->route->only_watches);
    }
    auth_end_request(request);
}

const struct request_handlers route_handlers = {begin_request, end_request};

static json_t *field_names(const struct field *fields) {
    json_t *names = fields ? json_array() : NULL;
    for (; fields && fields->name; fields++)
        json_array_append_new(names, json_string(fields->name));
    return names;
}

json_t *routes_describe(void) {
    static const char *const access_names[] = {"tenant", "admin", "metrics", "public"};
    json_t *list = json_array();
    FOR_EACH_ROUTE (route)
        json_array_append_new(
            list, json_pack("{s:s, s:s, s:s, s:s, s:o*, s:s}", "method", route->method, "path",
                            route->pattern, "access", access_names[route->access], "query",
                            route->query ?: "", "fields", field_names(route->fields), "dialect",
                            (route->dialect ?: &own_dialect)->name));
    return list;
}
