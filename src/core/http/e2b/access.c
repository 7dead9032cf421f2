#include "core/http/e2b/access.h"

#include "core/db/vault.h"
#include "core/http/server/auth.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define COMMANDS_PORT "49983"
#define INTERPRETER_PORT "49999"

static struct digest sign(const char *token_id, const char *session_id) {
    AUTO_FREE char *claim = format_string("e2b access 1.%s.%s", token_id, session_id);
    return vault_sign(claim);
}

json_t *e2b_access_token(const struct token *token, const char *session_id) {
    return json_sprintf("%s.%s", token->id, format_digest(sign(token->id, session_id)).text);
}

const char *e2b_find_api_key(const struct request *request, struct token **ret_token) {
    const char *key = request_header(request, "X-API-Key");
    if (key)
        return accept_token(token_with_secret(key), ret_token);
    return request_header(request, "Authorization") ? find_bearer_token(request, ret_token)
                                                    : "set E2B_API_KEY to a mayfly token";
}

/* The calls about contexts send the second header alone. */
const char *e2b_find_access_token(const struct request *request, struct token **ret_token) {
    const char *session_id = request_header(request, E2B_SESSION_HEADER);
    const char *port = request_header(request, "E2b-Sandbox-Port") ?: COMMANDS_PORT;
    if (!session_id || (!equal(port, COMMANDS_PORT) && !equal(port, INTERPRETER_PORT)))
        return "mayfly has no public or signed URLs. Use the SDK's file calls, or `mayfly "
               "port-forward`";

    AUTO_FREE char *token_id = copy_string(request_header(request, "X-Access-Token")
                                               ?: request_header(request, "E2B-Traffic-Access-Token") ?: "");
    char *signature = token_id;
    strsep(&signature, ".");
    struct digest given, expected = sign(token_id, session_id);
    if (!signature || !parse_hex(signature, &given, sizeof given) ||
        !digest_equal(&given, &expected))
        return "the access token is not this sandbox's; connect to it again";
    return accept_token(token_with_id(token_id), ret_token);
}
