/* Which host serves a request. Any host takes any, so a balancer only has to guess well. */
#pragma once

#include "core/http/server/route.h"

/* Before the body is read: passes the request on, answers it, or calls `serve_here`. It first waits
 * for a session that is between two hosts. */
void route_in_fleet(struct request *request, route_handler *serve_here);
/* These three return whether they have seen to the request. */
/* For a create, once its body has been read. */
bool pass_on_for_tier(struct request *request);
/* For a session that the request does not name itself, if another host has it. */
bool pass_on_for_session(struct request *request, const char *id);
/* For a session that this host has not found, and cannot be sure that none has. */
bool refuse_if_elsewhere(struct request *request);
