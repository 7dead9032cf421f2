#include "core/http/server/agent_stream.h"

#include <stdlib.h>

#include "core/http/server/dialect.h"
#include "core/http/server/problem.h"

static void on_drained(struct request *request) {
    struct conduit *conduit = request->state;
    if (conduit->call)
        agent_call_pause(conduit->call, false);
}

static void on_closed(struct request *request) {
    struct conduit *conduit = request->state;
    agent_call_close(&conduit->call);
    free(conduit);
}

void conduit_open(struct conduit *conduit, struct request *request, json_t *operation,
                  const struct agent_handler *handler) {
    static const struct request_hooks hooks = {.drained = on_drained, .closed = on_closed};
    conduit->request = request;
    conduit->call = agent_call_open(request->session->sandbox, operation, handler, conduit);
    request_hook(request, &hooks, conduit);
}

void conduit_write(struct conduit *conduit, const void *data, size_t size) {
    agent_call_pause(conduit->call, !stream_write(conduit->request, data, size));
}

void conduit_end(struct conduit *conduit, bool is_whole) {
    agent_call_close(&conduit->call);
    stream_end(conduit->request, is_whole);
}

bool conduit_outlasts_pause(void *userdata) {
    const struct request *request = ((struct conduit *)userdata)->request;
    return request_is_answered(request) || dialect_of(request) != &own_dialect;
}

void conduit_fail(void *userdata, const struct failure *failure) {
    struct conduit *conduit = userdata;
    conduit->call = NULL;
    if (request_is_answered(conduit->request))
        stream_end(conduit->request, false);
    else
        reply_problem(conduit->request, problem_from_guest(conduit->request, failure));
}
