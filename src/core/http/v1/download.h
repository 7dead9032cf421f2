/* Relays the agent's answer to a "read" or a "remove", in constant memory. */
#pragma once

#include "core/http/server/request.h"

/* Takes `operation`. */
void download_from_agent(struct request *request, json_t *operation);
