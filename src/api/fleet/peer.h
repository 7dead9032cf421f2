/* Answering the other hosts; see fleet/peers.h. These calls are no part of the API. */
#pragma once

#include "api/request.h"

/* Returns whether it is such a call, which is then seen to. Of any other request, it notes whether
 * it is part of a list that a host gathers. */
bool peer_take_request(struct request *request);
