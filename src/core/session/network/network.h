/* A session's network: its gateway, what that must know, and what the guest must be told. */
#pragma once

#include "core/session/session.h"

/* Within an operation: brings all in line with the session's settings. */
WAITS int network_apply(struct session *session, struct failure *failure);
/* For a session that outlived the last daemon. */
void network_adopt(struct session *session);
/* Before its sandbox goes: takes the gateway's last counts. */
WAITS void network_stop(struct session *session);

/* After a change to anything that decides for the tenant's sessions; with NULL, for all. */
void networks_review(const struct tenant *tenant);
void networks_renew_secrets(const struct tenant *tenant);
/* After a value in the vault has changed. */
void networks_renew_vault_secret(const char *reference);
