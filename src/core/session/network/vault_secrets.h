/* Those of a session's secrets whose values are in the vault. */
#pragma once

#include "core/session/session.h"

/* From here on, running sessions follow the rotation of such secrets. */
void vault_secrets_start(void);

/* For a session with these settings. With `may_be_stale`, the last value will do while the vault is
 * down. Fails with -ENOLINK. */
WAITS int vault_secrets_fetch(const struct tenant *tenant, const json_t *settings,
                              bool may_be_stale, struct failure *failure);
/* The value of a tenant's secret, wherever it comes from; or NULL. One that the vault has not yet
 * been asked for is fetched in the background. */
const char *secret_current_value(const json_t *secret);
/* Whether that is what it waits for. */
bool secret_is_awaited(const json_t *secret);
