/* Passing a port's tunnel on to another host. libcurl makes the connection, with its TLS, but knows
 * no upgrade to raw bytes, so the one request is written here. */
#pragma once

#include "core/http/server/request.h"
#include "lib/fleet/members.h"

/* Only a host of the fleet can send this. */
#define TUNNEL_PROOF_HEADER "Mayfly-Tunnel-Peer"

void relay_tunnel(struct request *request, const struct member *host);
