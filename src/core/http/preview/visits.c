#include "core/http/preview/visits.h"

#include "core/db/audit_coalescing.h"
#include "core/fleet/peers.h"
#include "core/http/e2b/access.h"
#include "core/http/proxy/tunnel.h"
#include "core/http/server/auth.h"
#include "core/http/server/dialect.h"
#include "core/http/server/problem.h"
#include "core/http/v1/own_dialect.h"
#include "core/http/v1/ports.h"
#include "core/session/previews.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "mayfly/preview_protocol.h"

/* Or a preview's secret would give raw TCP, past the proxy's rules. */
static const char *find_token(const struct request *request, struct token **ret_token) {
    if (!request_is_from_previews(request) &&
        !peer_is_genuine(request_header(request, TUNNEL_PROOF_HEADER)))
        return "this route is for the preview proxy";
    *ret_token = token_for_visitor();
    return NULL;
}

static unsigned port_of(const struct request *request) {
    uint64_t port = 0;
    return parse_number(request->parameters[1], 10, &port) && port <= UINT16_MAX ? port : 0;
}

static const char *authorization_of(const struct request *request) {
    return request_header(request, "Authorization") ?: "";
}

static const json_t *find_preview(const struct request *request, const struct session *session,
                                  struct token **ret_token) {
    return preview_admit(session, port_of(request),
                         after_prefix(authorization_of(request), PREVIEW_SCHEME) ?: "", ret_token);
}

static struct token *admit(const struct request *request, const struct session *session) {
    const char *access = after_prefix(authorization_of(request), PREVIEW_E2B_SCHEME);
    struct token *token = NULL;
    if (!port_of(request) || find_preview(request, session, &token))
        return token;
    return access ? e2b_token_behind(access, session->id) : NULL;
}

static void send_problem(struct request *request, json_t *problem) {
    if (problem_is(problem, UNAUTHORIZED))
        json_object_set_new(problem, "detail",
                            json_string("this preview is private, has expired or does not exist; "
                                        "open it by the whole URL that you were given"));
    own_dialect.send_problem(request, problem);
}

static const struct dialect dialect = {"preview", find_token, send_problem, .admit = admit};

/* Under E2B's token, as at E2B, the server sees the preview's own name. */
static void visit(struct request *request) {
    struct session *session = request->session;
    const json_t *preview = find_preview(request, session, &(struct token *){NULL});
    audit_coalesce(session_entry(session, "preview.visited", request->token->id, NULL));
    tunnel_to_port(request, port_of(request),
                   equal(json_get_string(preview, "host_header"), "localhost")
                       ? "{}\n"
                       : "{\"keeps_host\": true}\n");
}

const struct route preview_routes[] = {
    {"GET", PREVIEW_ROUTE "/{id}/{port}", visit, AWAKE_SESSION, .upgrades = true,
     .dialect = &dialect},
    {0},
};
