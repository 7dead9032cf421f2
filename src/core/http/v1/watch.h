/* Streams a folder's changes from the agent, as server-sent events. */
#pragma once

#include "core/http/server/request.h"

/* Takes `operation`. */
void watch_through_agent(struct request *request, json_t *operation);
