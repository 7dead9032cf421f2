/* Signing in with a token of an OpenID Connect provider. mayfly-outbound reads the token, and the
 * provider's documents. A call fails with -ENODATA if the bearer is not let in, and with -ENOLINK
 * if that cannot be decided now. */
#pragma once

#include "core/tenant/token.h"

#define OIDC_ID_PREFIX "oidc_"

/* Takes what oidc_settings_read gave. A change to a provider's rules signs its users out. */
void oidc_adopt(json_t *providers);
/* It changes when they do. */
struct digest_text oidc_fingerprint(void);

bool oidc_is_on(void);
/* Whether it has the look of a token that a provider may have made. */
bool oidc_may_know(const char *secret);
/* Gives the identity, as token_admit takes it. This is audited. */
WAITS int oidc_verify(const char *token, json_t **ret_identity, struct failure *failure);

/* For the console: those that have a client, as the API shows them. */
WAITS json_t *oidc_describe_clients(void);
/* `grant` has the "provider", and the "code", "code_verifier" and "redirect_uri" from a browser. */
WAITS int oidc_redeem(json_t *grant, json_t **ret_identity, struct failure *failure);
