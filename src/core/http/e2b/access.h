/* The SDKs send the API key to the control routes alone. For a sandbox's own routes they send a
 * token that a create or a connect gave them: here, a reference to the key, signed together with
 * the session's id. It needs no storing, opens that one session, and ends with the key. */
#pragma once

#include "core/http/server/request.h"
#include "mayfly/preview_protocol.h"

json_t *e2b_access_token(const struct token *token, const struct tenant *tenant,
                         const char *session_id);

/* The key that it was made with; or NULL. */
struct token *e2b_token_behind(const char *access_token, const char *session_id);
/* As a dialect's admit: for the URL of a file, which an SDK has signed with its access token. */
struct token *e2b_admit_signed(const struct request *request, const struct session *session);

/* As a dialect's find_token. */
const char *e2b_find_api_key(const struct request *request, struct token **ret_token);
const char *e2b_find_access_token(const struct request *request, struct token **ret_token);
