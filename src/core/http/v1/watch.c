#include "core/http/v1/watch.h"

#include "core/http/server/agent_stream.h"
#include "core/http/server/dialect.h"
#include "core/http/server/problem.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

struct watching {
    struct agent_stream agent_stream;
    uint64_t sequence;
};

static bool is_change(const json_t *change) {
    static const char *const types[] = {"created", "modified", "deleted", "overflow"};
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (equal(json_get_string(change, "type"), types[i]))
            return true;
    return false;
}

static bool on_frame(void *userdata, const struct frame *frame) {
    struct watching *watching = userdata;
    struct request *request = watching->agent_stream.request;
    const struct event_format *format = request->dialect->events;
    bool has_begun = request_is_answered(request);
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *change = frame->kind == FRAME_DATA ? frame_json(frame) : NULL;
    if (frame->kind == FRAME_HEARTBEAT && !has_begun)
        return true;
    if (frame->kind == FRAME_HEARTBEAT) {
        format->keep_alive(request, &text);
    } else if (has_begun ? is_change(change) : frame->kind == FRAME_REPLY) {
        if (!has_begun)
            reply_events(request, format->type);
        format->change(request, ++watching->sequence, change, &text);
    } else {
        return false;
    }
    agent_stream_write(&watching->agent_stream, text.data, text.size);
    return true;
}

static void on_failed(void *userdata, const struct failure *failure) {
    struct watching *watching = userdata;
    struct request *request = watching->agent_stream.request;
    watching->agent_stream.call = NULL;
    AUTO_JSON json_t *problem = problem_from_guest(request, failure);
    if (!request_is_answered(request)) {
        reply_problem(request, json_incref(problem));
        return;
    }
    AUTO_BUFFER struct buffer text = {0};
    bool is_whole = request->dialect->events->end(request, watching->sequence, problem, &text);
    stream_write(request, text.data, text.size);
    stream_end(request, is_whole);
}

void watch_through_agent(struct request *request, json_t *operation) {
    static const struct agent_handler handler = {on_frame, on_failed,
                                                 .outlasts_pause = agent_stream_outlasts_pause};
    agent_stream_open(&NEW(struct watching)->agent_stream, request, operation, &handler);
}
