/* Passing a request on to another host, and its reply back. Both stream, and neither is held. */
#pragma once

#include "core/http/server/request.h"
#include "lib/fleet/members.h"

/* A JSON body that has been read already goes as it was understood. */
void relay_request(struct request *request, const struct member *host);

/* It has an exec's id, the last of its events that the client has had, and 1 for a terminal. */
#define PICK_UP_HEADER "Mayfly-Pick-Up"
/* Only a host of the fleet can send this with it. */
#define PICK_UP_PROOF_HEADER "Mayfly-Pick-Up-Peer"
/* Ends a reply that has begun with the rest of an exec's events, from the host that has it now. */
void relay_rest_of_stream(struct request *request, const struct member *host, const char *position);
