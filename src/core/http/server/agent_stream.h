/* A call to the agent whose answer streams to the client, at the client's pace. */
#pragma once

#include "core/http/server/request.h"
#include "core/sandbox/agent_call.h"

/* The first member of an allocation that the request then owns, and that the handler is given. */
struct agent_stream {
    struct request *request;
    struct agent_call *call;
};

/* Takes `operation`. */
void agent_stream_open(struct agent_stream *agent_stream, struct request *request,
                       json_t *operation, const struct agent_handler *handler);
void agent_stream_write(struct agent_stream *agent_stream, const void *data, size_t size);
void agent_stream_end(struct agent_stream *agent_stream, bool is_whole);
/* For a handler's `outlasts_pause`: a reply that has begun does. */
bool agent_stream_outlasts_pause(void *agent_stream);
/* For a handler's `failed`: sends the problem, or breaks a reply that has begun. */
void agent_stream_fail(void *agent_stream, const struct failure *failure);
