#include "core/http/e2b/access.h"

#include "core/db/sealing.h"
#include "core/http/server/auth.h"
#include "core/http/server/dialect.h"
#include "core/http/server/query.h"
#include "core/http/server/route.h"
#include "core/outbound/token_reference.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define SIGNATURE_PREFIX "v1_"

static struct digest sign(const char *reference, const char *session_id) {
    AUTO_FREE char *claim = format_string("e2b access 1.%s.%s", reference, session_id);
    return sign_claim(claim);
}

json_t *e2b_access_token(const struct token *token, const struct tenant *tenant,
                         const char *session_id) {
    AUTO_FREE char *reference = token_reference(token, tenant);
    return json_sprintf("%s.%s", reference, format_digest(sign(reference, session_id)).text);
}

const char *e2b_find_api_key(const struct request *request, struct token **ret_token) {
    const char *key = request_header(request, "X-API-Key");
    if (key)
        return accept_token(token_with_secret(key), ret_token);
    /* The access tokens that it would get would outlast it. */
    if (has_console_token(request))
        return "the console's sign-in does not open E2B's routes";
    return request_header(request, "Authorization") ? find_bearer_token(request, ret_token)
                                                    : "set E2B_API_KEY to a mayfly token";
}

struct token *e2b_token_behind(const char *access_token, const char *session_id) {
    AUTO_FREE char *reference = copy_string(access_token);
    char *signature = reference;
    strsep(&signature, ".");
    struct digest given, expected = sign(reference, session_id);
    return signature && parse_hex(signature, &given, sizeof given) &&
                   digest_equal(&given, &expected)
               ? token_with_reference(reference)
               : NULL;
}

static struct token *find_signer(const struct link *tokens, const struct request *request,
                                 const struct session *session, const struct digest *signature) {
    const char *expiry = query_string(request, "signature_expiration");
    LIST_FOR_EACH (struct token, token, tokens, link) {
        if (!token_tenant(token, session_tenant_name(session)) || token_has_expired(token))
            continue;
        AUTO_JSON json_t *access =
            e2b_access_token(token, tenant_find(session_tenant_name(session)), session->id);
        AUTO_FREE char *claim =
            format_string("%s:%s:%s:%s%s%s", query_string(request, "path") ?: "",
                          equal(request->route->method, "GET") ? "read" : "write",
                          query_string(request, "username") ?: "", json_string_value(access),
                          expiry ? ":" : "", expiry ?: "");
        const struct digest expected = digest_of_string(claim);
        if (digest_equal(&expected, signature))
            return token;
    }
    return NULL;
}

/* The URL does not say whose access token has signed it. */
struct token *e2b_admit_signed(const struct request *request, const struct session *session) {
    const char *expiry = query_string(request, "signature_expiration");
    AUTO_FREE char *padded = format_string(
        "%s=", after_prefix(query_string(request, "signature") ?: "", SIGNATURE_PREFIX) ?: "");
    AUTO_BUFFER struct buffer given = {0};
    uint64_t expires_s = UINT64_MAX;
    if (!append_unbase64(&given, padded) || given.size != sizeof(struct digest) ||
        (expiry && !parse_number(expiry, 10, &expires_s)) || wall_now() / SECOND >= expires_s)
        return NULL;
    const struct digest *signature = (const struct digest *)given.data;
    return find_signer(tokens_all(), request, session, signature)
               ?: find_signer(tokens_admitted(), request, session, signature);
}

/* The calls about contexts send the second header alone. Only the routes of files take a signature.
 */
const char *e2b_find_access_token(const struct request *request, struct token **ret_token) {
    const char *session_id = request_header(request, E2B_SESSION_HEADER),
               *access = request_header(request, "X-Access-Token")
                             ?: request_header(request, E2B_TRAFFIC_HEADER);
    uint64_t port = E2B_COMMANDS_PORT;
    parse_number(request_header(request, E2B_PORT_HEADER) ?: "", 10, &port);
    if (!session_id || (port != E2B_COMMANDS_PORT && port != E2B_INTERPRETER_PORT))
        return "this URL names no sandbox. For signed URLs, leave E2B_SANDBOX_URL unset, and give "
               "mayfly a domain for previews";
    if (!access && request->dialect->admit && strstr(request->route->query ?: "", " signature ")) {
        *ret_token = token_for_visitor();
        return NULL;
    }
    struct token *token = e2b_token_behind(access ?: "", session_id);
    return token ? accept_token(token, ret_token)
                 : "the access token is not this sandbox's; connect to it again";
}
