/* A connection that carries HTTP, in clear or within TLS that the gateway ends. One request at a
 * time is checked, gets its secrets, and is written out afresh; its response is masked, and stays a
 * stream. */
#pragma once

#include "jailed/gateway/connection.h"

/* Returns true. */
bool exchange_begin(struct connection *connection, bool ends_tls);
void exchange_free(struct exchange *exchange);
