/* What the console keeps in a browser, in place of a token that lasts: a signed claim to stand for
 * that token, or for a provider's identity, until some time. Any host of a fleet can check one, and
 * none stores it. */
#pragma once

#include "core/tenant/token.h"

/* Both give a string. */
json_t *console_token_for(const struct token *token, uint64_t expires);
json_t *console_token_for_identity(const json_t *identity, uint64_t expires);

/* NULL unless it is one of these, and still holds. */
struct token *console_token_behind(const char *secret);
/* UINT64_MAX for any other kind of secret. */
uint64_t console_token_expiry(const char *secret);
