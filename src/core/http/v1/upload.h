/* Streams a request's body to the agent, in constant memory. The agent first says whether it will
 * take the body, so that a client which waits for "100 Continue" sends nothing in vain. */
#pragma once

#include "core/http/server/request.h"

/* Takes `operation`. Answers with `status` once the agent has the whole body. */
void upload_to_agent(struct request *request, json_t *operation, unsigned status);
/* The same, with these bytes in place of the request's body. */
void upload_bytes_to_agent(struct request *request, json_t *operation, const struct buffer *bytes);
