/* The first stages of a connection: finding out what the guest speaks, and saying no in that
 * protocol.
 */
#pragma once

#include "jailed/gateway/connection.h"

/* Once there is an upstream connection. Nothing of the guest's reaches it under another's name. */
connection_stage opening_inspect;
/* Before anything has been read. Returns true. */
bool opening_refuse(struct connection *connection, unsigned status, const char *why);
