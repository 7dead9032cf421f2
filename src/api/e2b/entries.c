/* A folder's entries: one JSON object, which is written as they arrive. */
#include "api/e2b/files.h"
#include "api/problem.h"
#include "base/allocate.h"
#include "base/cleanup.h"
#include "isolation/agent_call.h"

struct listing {
    struct request *request;
    struct agent_call *call;
    bool has_entry;
};

static bool on_frame(void *userdata, const struct frame *frame) {
    struct listing *listing = userdata;
    struct request *request = listing->request;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *told = frame->kind == FRAME_DATA ? frame_json(frame) : NULL;
    if (frame->kind == FRAME_HEARTBEAT)
        return true;
    if (!request_is_answered(request)) {
        if (frame->kind != FRAME_REPLY)
            return false;
        reply_stream(request, 200, "application/json", SIZE_UNKNOWN);
        buffer_printf(&text, "{\"entries\":[");
    } else if (told) {
        AUTO_JSON json_t *entry = e2b_describe_entry(told);
        buffer_printf(&text, "%s", listing->has_entry ? "," : "");
        json_append(&text, entry);
        listing->has_entry = true;
    } else if (frame->kind == FRAME_END) {
        buffer_printf(&text, "]}");
    } else {
        return false;
    }
    agent_call_pause(listing->call, !stream_write(request, text.data, text.size));
    if (frame->kind == FRAME_END) {
        agent_call_close(&listing->call);
        stream_end(request, true);
    }
    return true;
}

static void on_failed(void *userdata, const struct failure *failure) {
    struct listing *listing = userdata;
    listing->call = NULL;
    if (request_is_answered(listing->request))
        stream_end(listing->request, false);
    else
        reply_problem(listing->request, problem_from_guest(listing->request, failure));
}

static void on_drained(struct request *request) {
    struct listing *listing = request->state;
    if (listing->call)
        agent_call_pause(listing->call, false);
}

static void on_closed(struct request *request) {
    struct listing *listing = request->state;
    agent_call_close(&listing->call);
    free(listing);
}

void e2b_stream_entries(struct request *request, json_t *operation) {
    static const struct agent_handler handler = {on_frame, on_failed};
    static const struct request_hooks hooks = {.drained = on_drained, .closed = on_closed};
    struct listing *listing = NEW(struct listing);
    *listing = (struct listing){
        request, agent_call_open(request->session->sandbox, operation, &handler, listing)};
    request_hook(request, &hooks, listing);
}
