/* The SDKs send the API key to the control routes alone. For a sandbox's own routes they send a
 * token that a create or a connect gave them: here, the id of the key, signed together with the
 * session's. It needs no storing, opens that one session, and ends with the key. */
#pragma once

#include "core/http/server/request.h"

#define E2B_SESSION_HEADER "E2b-Sandbox-Id"

json_t *e2b_access_token(const struct token *token, const char *session_id);

/* As a dialect's find_token. */
const char *e2b_find_api_key(const struct request *request, struct token **ret_token);
const char *e2b_find_access_token(const struct request *request, struct token **ret_token);
