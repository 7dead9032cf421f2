/* The route that tunnels to a port on a guest's loopback. */
#pragma once

#include "core/http/server/route.h"

route_handler open_port;
/* Answers the request with a tunnel, whose first bytes are the greeting. */
void tunnel_to_port(struct request *request, unsigned port, const char *greeting);
