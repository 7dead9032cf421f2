/* The core's side of mayfly-connector. */
#pragma once

#include "core/sandbox/channel.h"
#include "core/tenant/tenant.h"

void connector_start(void);
bool connector_is_up(void);
/* Takes `request`. The firewall must stand. */
void connector_ask(json_t *request, reply_callback *callback, void *userdata);

/* These two are for a connection that the daemon makes itself, to where a tenant has said. The
 * first fails if that is refused whatever its name resolves to. The second returns the socket. */
int connector_check(const struct tenant *tenant, const char *host, unsigned port,
                    struct failure *failure);
WAITS int connector_dial(const struct tenant *tenant, const char *host, unsigned port,
                         struct failure *failure);
