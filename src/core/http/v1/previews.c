#include "core/http/v1/previews.h"

#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/outbound/token_reference.h"
#include "core/session/previews.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "mayfly/preview_protocol.h"

#define TTL_DEFAULT_S 86400
#define TTL_MAX_S (30 * 86400L)

const struct field preview_fields[] = {
    {"port", FIELD_INTEGER, 1, UINT16_MAX},
    {"public", FIELD_BOOLEAN},
    {"ttl_s", FIELD_INTEGER, 1, TTL_MAX_S},
    {"host_header", FIELD_CHOICE, .words = (const char *const[]){"localhost", "preview", NULL}},
    {0},
};

static json_t *check(const struct request *request, unsigned port) {
    if (previews_flaw())
        return problem_new(NOT_SUPPORTED, "this host has no previews: %s", previews_flaw());
    if (!port)
        return problem_new(INVALID_REQUEST,
                           "give the \"port\" on which the session's server listens");
    if (port == E2B_COMMANDS_PORT || port == E2B_INTERPRETER_PORT)
        return problem_new(INVALID_REQUEST, "\"port\": %u is kept for E2B's SDKs", port);
    const struct tenant *tenant = request->session->tenant;
    return json_get_bool(request->body, "public") &&
                   !json_get_bool(tenant->policy, "public_previews")
               ? problem_new(FORBIDDEN,
                             "\"public\": the policy of the tenant %s lacks public_previews",
                             tenant->name)
               : NULL;
}

/* Returns whether it has. If not, the request is refused. */
WAITS static bool put(struct request *request, const char *port, json_t *preview) {
    struct failure failure;
    if (!spend_audit(request))
        return false;
    int result = preview_put(request->session, port, preview, request->token->id, &failure);
    if (task_is_cancelled() || !session_is_live(request->session))
        reply_problem(request, problem_session_ended(request->session));
    else if (result == -ENOENT || result == -E2BIG)
        refuse(request, result == -ENOENT ? NOT_FOUND : TOO_LARGE, "%s", failure.text);
    else if (result < 0)
        reply_problem(request, problem_from_host(&failure));
    return !request_is_answered(request);
}

void create_preview(struct request *request) {
    const json_t *body = request->body;
    unsigned port = json_get_integer(body, "port");
    json_t *problem = check(request, port);
    if (problem) {
        reply_problem(request, problem);
        return;
    }
    uint64_t expires =
        ROUND_UP(wall_now(), SECOND) + (json_get_integer(body, "ttl_s") ?: TTL_DEFAULT_S) * SECOND;
    expires = MIN(expires, credential_expiry(request));
    AUTO_FREE char *key = format_string("%u", port),
                   *maker = token_reference(request->token, request->session->tenant);
    AUTO_JSON json_t *shown = json_pack("{s:b, s:s, s:s}", "public", json_get_bool(body, "public"),
                                        "expires_at", format_time(expires).text, "host_header",
                                        json_get_string(body, "host_header") ?: "localhost");
    AUTO_JSON json_t *preview = json_copy(shown);
    json_object_set_new(preview, "token_id", json_string(maker));
    if (!put(request, key, preview))
        return;
    json_object_update_new(shown, json_pack("{s:i, s:o}", "port", port, "url",
                                            preview_url(request->session, port, maker, expires)));
    reply_json(request, 201, json_incref(shown));
    reply_header(request, "Cache-Control", "no-store");
}

void delete_preview(struct request *request) {
    if (put(request, request->parameters[1], NULL))
        reply_empty(request, 204);
}
