/* Passing a request on to another host, and its reply back. Both stream, and neither is held. */
#pragma once

#include "api/request.h"
#include "fleet/members.h"

/* A JSON body that has been read already goes as it was understood. */
void relay_request(struct request *request, const struct member *host);
