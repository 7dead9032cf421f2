#include "core/http/e2b/sandboxes.h"

#include "core/http/e2b/access.h"
#include "core/http/e2b/adapt.h"
#include "core/http/e2b/network.h"
#include "core/http/e2b/snapshots.h"
#include "core/http/e2b/volumes.h"
#include "core/http/server/problem.h"
#include "core/http/v1/policy.h"
#include "core/http/v1/sessions.h"
#include "core/outbound/token_reference.h"
#include "core/session/description.h"
#include "core/session/fork.h"
#include "core/session/previews.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* They make a port's name from a domain. This never resolves, so nothing is sent to strangers. */
#define NO_DOMAIN "this-host-has-no-previews.invalid"
#define MCP_TEMPLATE "mcp-gateway"

const struct field e2b_create_fields[] = {
    {"templateID", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"timeout", FIELD_SECONDS, 1, SECONDS_MAX},
    {"metadata", FIELD_MAP, 0, LABELS_BYTES_MAX},
    {"envVars", FIELD_MAP, 0, ENV_BYTES_MAX},
    {"allow_internet_access", FIELD_BOOLEAN},
    {"network", FIELD_OBJECT, .members = e2b_network_fields},
    {"cpuCount", FIELD_INTEGER, 1, VMM_VCPUS_MAX},
    {"memoryMB", FIELD_INTEGER, VMM_MEMORY_MIB_MIN, VMM_MEMORY_MIB_MAX},
    {"pausedRetentionSeconds", FIELD_SECONDS, 1, SECONDS_MAX},
    {"autoPause", FIELD_BOOLEAN},
    {"autoPauseMemory", FIELD_BOOLEAN},
    {"volumeMounts", FIELD_ARRAY},
    {"mcp", FIELD_OBJECT},
    {"iam", FIELD_OBJECT},
    /* Both always hold. */
    {"autoResume", FIELD_SHOWN},
    {"secure", FIELD_SHOWN},
    {0},
};

const struct field e2b_timing_fields[] = {
    {"timeout", FIELD_SECONDS, 0, SECONDS_MAX},
    {"memory", FIELD_BOOLEAN},
    {"cpuCount", FIELD_INTEGER, 1, VMM_VCPUS_MAX},
    {"memoryMB", FIELD_INTEGER, VMM_MEMORY_MIB_MIN, VMM_MEMORY_MIB_MAX},
    {"pausedRetentionSeconds", FIELD_SECONDS, 1, SECONDS_MAX},
    {"autoPause", FIELD_SHOWN},
    /* A pause always needs the guest's answer. */
    {"requireHealthyGuest", FIELD_SHOWN},
    {0},
};

const struct field e2b_fork_fields[] = {
    {"count", FIELD_INTEGER, 1, FORK_COUNT_MAX},
    {"timeout", FIELD_SECONDS, 1, SECONDS_MAX},
    {0},
};

json_t *e2b_describe(const json_t *session) {
    const char *image = json_get_string(session, "image") ?: "";
    const json_t *volumes = json_object_get(session, "volumes");
    json_t *mounts = json_array();
    for (size_t i = 0; i < json_array_size(volumes); i++)
        json_array_append_new(mounts,
                              json_pack("{s:O, s:O}", "name",
                                        json_object_get(json_array_get(volumes, i), "name"), "path",
                                        json_object_get(json_array_get(volumes, i), "path")));

    AUTO_FREE char *domain = previews_flaw() ? NULL : previews_authority();
    json_t *sandbox = json_pack(
        "{s:O, s:s, s:s%, s:O, s:s, s:s, s:s, s:O, s:o}", "sandboxID",
        json_object_get(session, "id"), "templateID", json_get_string(session, "snapshot") ?: image,
        "alias", image, strcspn(image, "@"), "clientID", json_object_get(session, "host"),
        "envdVersion", ENVD_VERSION, "domain", domain ?: NO_DOMAIN, "state",
        equal(json_get_string(session, "state"), "paused") ? "paused" : "running", "metadata",
        json_object_get(session, "labels"), "volumeMounts", mounts);
    json_object_update_new(
        sandbox,
        json_pack(
            "{s:O, s:O, s:I, s:I, s:I, s:{s:s, s:b}}", "startedAt",
            json_object_get(session, "created_at"), "endAt", json_object_get(session, "expires_at"),
            "cpuCount", (json_int_t)json_get_integer(session, "vcpus"), "memoryMB",
            (json_int_t)(json_get_integer(session, "memory_bytes") / MIB), "diskSizeMB",
            (json_int_t)(json_get_integer(json_object_get(session, "limits"), "disk_bytes") / MIB),
            "lifecycle", "onTimeout",
            equal(json_get_string(session, "on_timeout"), "pause") ? "pause" : "kill", "autoResume",
            true));
    json_object_set_new(
        sandbox, "pausedRetentionSeconds",
        json_integer((json_int_t)json_get_number(session, "paused_ttl_s", PAUSED_TTL_DEFAULT_S)));
    bool is_paused = equal(json_get_string(session, "state"), "paused");
    json_object_set(sandbox, "expiresAt",
                    is_paused ? json_object_get(session, "expires_at") : json_null());
    json_object_update_new(sandbox, e2b_describe_network(session));
    return sandbox;
}

static json_t *describe_with_access(const struct request *request, const json_t *session) {
    json_t *sandbox = e2b_describe(session);
    AUTO_JSON json_t *token =
        e2b_access_token(request->token, tenant_find(json_get_string(session, "tenant")),
                         json_get_string(session, "id"));
    json_object_set(sandbox, "envdAccessToken", token);
    json_object_set(sandbox, "trafficAccessToken", token);
    return sandbox;
}

static void reply_with_access(struct request *request, unsigned status, json_t *body) {
    reply_json(request, status, body);
    reply_header(request, "Cache-Control", "no-store");
}

/* If this fails, its ports still open to the access token, and its description says so. */
WAITS static json_t *open_ports(const struct request *request, json_t *description) {
    AUTO_SESSION struct session *session = session_in_memory(json_get_string(description, "id"));
    AUTO_FREE char *reference =
        token_reference(request->token, tenant_find(json_get_string(description, "tenant")));
    AUTO_JSON json_t *preview = json_pack("{s:b, s:s, s:s}", "public", true, "host_header",
                                          "preview", "token_id", reference);
    if (session && session_ref(session) && json_get_bool(request->notes, "is_public") &&
        !previews_flaw() &&
        preview_put(session, EVERY_PORT, preview, request->token->id, IGNORED) == 0)
        json_object_set(description, "previews", json_object_get(session->settings, "previews"));
    return describe_with_access(request, description);
}

WAITS static void on_created(struct request *request, json_t *session) {
    reply_with_access(request, 201, open_ports(request, session));
}

/* At E2B, a sandbox's ports are public unless it says otherwise. Here the policy must allow that.
 */
static json_t *plan_publicity(struct request *request, const struct tenant *tenant,
                              const json_t *network) {
    const json_t *wanted = json_object_get(network, "allowPublicTraffic");
    bool is_allowed = json_get_bool(tenant->policy, "public_previews");
    request_note(request, "is_public", json_boolean(is_allowed && !json_is_false(wanted)));
    return json_is_true(wanted) && !is_allowed
               ? problem_new(
                     FORBIDDEN,
                     "\"allowPublicTraffic\": the policy of the tenant %s lacks public_previews",
                     tenant->name)
               : NULL;
}

/* For "mcp", the SDKs themselves start the template's gateway. */
static json_t *find_unsupported(const struct tenant *tenant, const json_t *body) {
    const struct image *image;
    AUTO_JSON json_t *lack = equal(json_get_string(body, "templateID"), MCP_TEMPLATE)
                                 ? e2b_find_image(tenant, MCP_TEMPLATE, &image)
                                 : NULL;
    if (lack)
        return problem_new(
            NOT_SUPPORTED,
            "\"mcp\" needs an image named " MCP_TEMPLATE
            ", which has that command; `mayfly mcp` serves sandboxes themselves over MCP");
    return json_object_get(body, "iam")
               ? problem_new(NOT_SUPPORTED,
                             "mayfly issues no IAM tokens; give credentials with network.rules")
               : NULL;
}

void e2b_create(struct request *request) {
    const struct tenant *tenant = e2b_tenant(request);
    if (!tenant)
        return;
    AUTO_JSON json_t *given = json_incref(request->body);
    e2b_replace_body(
        request,
        json_pack("{s:O*, s:O*, s:O*, s:o*, s:s*}", "timeout_s", json_object_get(given, "timeout"),
                  "labels", json_object_get(given, "metadata"), "env",
                  json_object_get(given, "envVars"), "volumes",
                  e2b_plan_mounts(tenant, json_object_get(given, "volumeMounts")), "on_timeout",
                  !json_object_get(given, "autoPause") ? NULL
                  : json_get_bool(given, "autoPause")  ? "pause"
                                                       : "terminate"));
    json_object_update_new(
        request->body,
        json_pack("{s:O*, s:O*, s:O*, s:O*}", "cpus", json_object_get(given, "cpuCount"),
                  "memory_mib", json_object_get(given, "memoryMB"), "paused_ttl_s",
                  json_object_get(given, "pausedRetentionSeconds"), "pause_keeps_memory",
                  json_object_get(given, "autoPauseMemory")));
    json_t *problem = find_unsupported(tenant, given) ?: plan_publicity(request, tenant, json_object_get(given, "network")) ?: e2b_plan_network(tenant, NULL, json_object_get(given, "network"),
                               json_object_get(given, "allow_internet_access"), request->body);
    if (problem) {
        reply_problem(request, problem);
        return;
    }
    AUTO_JSON json_t *source =
        e2b_resolve_template(request, tenant, json_get_string(given, "templateID") ?: "base");
    if (!source)
        return;
    json_object_update(request->body, source);
    request_divert(request, on_created);
    create_session(request);
}

void e2b_get(struct request *request) {
    AUTO_JSON json_t *session = session_describe(request->session);
    reply_json(request, 200, e2b_describe(session));
}

static bool wants_restart(const struct request *request) {
    return json_is_false(json_object_get(request->body, "memory"));
}

/* Zero means at once, which our own routes have as one second. */
static void change_timeout(struct request *request, void (*then)(struct request *, json_t *)) {
    json_t *timeout = json_object_get(request->body, "timeout");
    e2b_replace_body(request, json_pack("{s:o}", "timeout_s",
                                        json_number_value(timeout) < 1 ? json_integer(1)
                                                                       : json_incref(timeout)));
    request_divert(request, then);
    change_session(request);
}

static void on_connected(struct request *request, json_t *session) {
    reply_with_access(request, json_get_bool(request->notes, "is_resumed") ? 201 : 200,
                      describe_with_access(request, session));
}

/* A connect can lengthen a running sandbox's life, but never shortens it. */
static void on_awake(struct request *request, json_t *session) {
    uint64_t timeout = json_get_duration(request->body, "timeout");
    if (timeout && (json_get_bool(request->notes, "is_resumed") ||
                    wall_now() + timeout > request->session->expires))
        change_timeout(request, on_connected);
    else
        on_connected(request, session);
}

static bool wants_other_size(const struct request *request) {
    const json_t *settings = request->session->settings;
    int64_t cpus = json_get_integer(request->body, "cpuCount"),
            mebibytes = json_get_integer(request->body, "memoryMB");
    return (cpus && cpus != json_get_integer(settings, "vcpus")) ||
           (mebibytes && mebibytes * (int64_t)MIB != json_get_integer(settings, "memory_bytes"));
}

void e2b_connect(struct request *request) {
    bool is_paused = session_is_paused(request->session);
    if (wants_other_size(request)) {
        refuse(request, NOT_SUPPORTED,
               "a sandbox keeps its size; take a snapshot of its file system, and create another "
               "from that");
        return;
    }
    request_note(request, "is_resumed", json_boolean(is_paused));
    request_divert(request, on_awake);
    (is_paused && wants_restart(request) ? restart_session : resume_session)(request);
}

static void on_done(struct request *request, json_t *session) {
    reply_empty(request, 204);
}

void e2b_set_timeout(struct request *request) {
    if (json_object_get(request->body, "timeout"))
        change_timeout(request, on_done);
    else
        refuse(request, INVALID_REQUEST, "give a \"timeout\"");
}

static bool refuse_if_paused(struct request *request) {
    if (!session_is_paused(request->session))
        return false;
    request_note(request, "was_paused", json_true());
    refuse(request, INVALID_STATE, "the sandbox is paused");
    return true;
}

WAITS static void pause_now(struct request *request, json_t *unused) {
    request_divert(request, on_done);
    pause_session(request);
}

void e2b_pause(struct request *request) {
    if (refuse_if_paused(request))
        return;
    if (!wants_restart(request)) {
        pause_now(request, NULL);
        return;
    }
    request_divert(request, pause_now);
    restart_session(request);
}

void e2b_set_retention(struct request *request) {
    AUTO_JSON json_t *usual = json_object();
    json_t *given = json_object_get(request->body, "pausedRetentionSeconds");
    json_decref(policy_apply_paused_ttl(request->tenant, NULL, usual));
    e2b_replace_body(request,
                     given ? json_pack("{s:O}", "paused_ttl_s", given) : json_incref(usual));
    request_divert(request, on_done);
    change_session(request);
}

void e2b_get_health(struct request *request) {
    if (!refuse_if_paused(request))
        reply_empty(request, 204);
}

WAITS static void on_forked(struct request *request, json_t *result) {
    const json_t *children = json_object_get(result, "items");
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(children); i++)
        json_array_append_new(
            list, json_pack("{s:o}", "sandbox", open_ports(request, json_array_get(children, i))));
    reply_with_access(request, 201, list);
}

void e2b_fork(struct request *request) {
    e2b_replace_body(request,
                     json_pack("{s:O*, s:O*}", "count", json_object_get(request->body, "count"),
                               "timeout_s", json_object_get(request->body, "timeout")));
    request_note(request, "is_public", json_boolean(e2b_is_public(request->session->settings)));
    request_divert(request, on_forked);
    fork_session(request);
}
