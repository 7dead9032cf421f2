/* Answering the other hosts; see core/fleet/peers.h. These calls are no part of the API. */
#pragma once

#include "core/http/server/request.h"

/* Returns whether it is such a call, which is then seen to. Of any other request, it notes whether
 * it is part of a list that a host gathers. */
bool peer_take_request(struct request *request);
