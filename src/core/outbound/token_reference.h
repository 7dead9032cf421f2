/* How a preview or an E2B access token names the token that has made it, and so ends with it.
 *
 * A stored token's reference is its id. A provider's token is stored nowhere, so its reference has
 * what any host needs to let it act for one tenant: ID_EXPIRY_TENANT_SIGNATURE. */
#pragma once

#include "core/tenant/token.h"

/* A string to free, of lower-case letters, digits and underscores. */
char *token_reference(const struct token *token, const struct tenant *tenant);

/* NULL if it has ended. A reference is no secret, so the caller must have checked what carries it.
 */
struct token *token_with_reference(const char *reference);
