#include "core/http/server/agent_stream.h"

#include <stdlib.h>

#include "core/http/server/dialect.h"
#include "core/http/server/problem.h"
#include "core/http/server/route.h"

static void on_drained(struct request *request) {
    struct agent_stream *agent_stream = request->state;
    if (agent_stream->call)
        agent_call_pause(agent_stream->call, false);
}

static void on_closed(struct request *request) {
    struct agent_stream *agent_stream = request->state;
    agent_call_close(&agent_stream->call);
    free(agent_stream);
}

void agent_stream_open(struct agent_stream *agent_stream, struct request *request,
                       json_t *operation, const struct agent_handler *handler) {
    static const struct request_hooks hooks = {.drained = on_drained, .closed = on_closed};
    agent_stream->request = request;
    agent_stream->call =
        agent_call_open(request->session->sandbox, operation, handler, agent_stream);
    request_hook(request, &hooks, agent_stream);
}

void agent_stream_write(struct agent_stream *agent_stream, const void *data, size_t size) {
    agent_call_pause(agent_stream->call, !stream_write(agent_stream->request, data, size));
}

void agent_stream_end(struct agent_stream *agent_stream, bool is_whole) {
    agent_call_close(&agent_stream->call);
    stream_end(agent_stream->request, is_whole);
}

bool agent_stream_outlasts_pause(void *userdata) {
    const struct request *request = ((struct agent_stream *)userdata)->request;
    return request_is_answered(request) || request->route->dialect;
}

void agent_stream_fail(void *userdata, const struct failure *failure) {
    struct agent_stream *agent_stream = userdata;
    agent_stream->call = NULL;
    if (request_is_answered(agent_stream->request))
        stream_end(agent_stream->request, false);
    else
        reply_problem(agent_stream->request, problem_from_guest(agent_stream->request, failure));
}
