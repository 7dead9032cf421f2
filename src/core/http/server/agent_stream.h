/* A call to the agent whose answer streams to the client, at the client's pace. */
#pragma once

#include "core/http/server/request.h"
#include "core/sandbox/agent_call.h"

/* The first member of an allocation that the request then owns, and that the handler is given. */
struct conduit {
    struct request *request;
    struct agent_call *call;
};

/* Takes `operation`. */
void conduit_open(struct conduit *conduit, struct request *request, json_t *operation,
                  const struct agent_handler *handler);
void conduit_write(struct conduit *conduit, const void *data, size_t size);
void conduit_end(struct conduit *conduit, bool is_whole);
/* For a handler's `outlasts_pause`: a reply that has begun does. */
bool conduit_outlasts_pause(void *conduit);
/* For a handler's `failed`: sends the problem, or breaks a reply that has begun. */
void conduit_fail(void *conduit, const struct failure *failure);
