/* The route table, and the steps that every request takes before its handler: the token, the path,
 * the query, the body, the session and the tenant. */
#pragma once

#include "core/http/server/server.h"

extern const struct request_handlers route_handlers;

/* Each route's method, pattern, access and dialect. */
json_t *routes_describe(void);
