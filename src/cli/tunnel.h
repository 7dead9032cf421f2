#pragma once

#include "cli/client.h"

/* Carries bytes between the socket and a port of the session, until both directions have ended. The
 * client serves for nothing else afterwards. */
int tunnel_carry(struct client *client, const char *session_id, unsigned port, int socket,
                 struct failure *failure);
