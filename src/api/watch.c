#include "api/watch.h"

#include "api/problem.h"
#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "isolation/agent_call.h"

struct watching {
    struct request *request;
    struct agent_call *call;
    uint64_t sequence;
};

/* Takes the reference. */
static void send_event(struct watching *watching, const char *name, json_t *data) {
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "id: %lu\nevent: %s\ndata: ", ++watching->sequence, name);
    json_append(&text, data);
    buffer_printf(&text, "\n\n");
    json_decref(data);
    agent_call_pause(watching->call, !stream_write(watching->request, text.data, text.size));
}

static bool pass_change(struct watching *watching, const struct frame *frame) {
    static const char *const types[] = {"created", "modified", "deleted", "overflow"};
    AUTO_JSON json_t *change = frame_json(frame);
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        if (!equal(json_get_string(change, "type"), types[i]))
            continue;
        send_event(watching, "change",
                   json_pack("{s:s, s:s, s:b}", "type", types[i], "path",
                             json_get_string(change, "path") ?: "", "is_directory",
                             json_get_bool(change, "is_folder")));
        return true;
    }
    return false;
}

static bool on_frame(void *userdata, const struct frame *frame) {
    static const char keep_alive[] = ": keep-alive\n\n";
    struct watching *watching = userdata;
    bool has_begun = request_is_answered(watching->request);
    if (frame->kind == FRAME_HEARTBEAT) {
        if (has_begun)
            agent_call_pause(watching->call,
                             !stream_write(watching->request, keep_alive, sizeof keep_alive - 1));
        return true;
    }
    if (has_begun)
        return frame->kind == FRAME_DATA && pass_change(watching, frame);
    if (frame->kind == FRAME_REPLY) {
        reply_events(watching->request);
        send_event(watching, "start", json_object());
    }
    return frame->kind == FRAME_REPLY;
}

static void on_failed(void *userdata, const struct failure *failure) {
    struct watching *watching = userdata;
    watching->call = NULL;
    if (request_is_answered(watching->request))
        stream_end(watching->request, true);
    else
        reply_problem(watching->request, problem_from_guest(watching->request, failure));
}

static void on_drained(struct request *request) {
    struct watching *watching = request->state;
    if (watching->call)
        agent_call_pause(watching->call, false);
}

static void on_closed(struct request *request) {
    struct watching *watching = request->state;
    agent_call_close(&watching->call);
    free(watching);
}

void watch_through_agent(struct request *request, json_t *operation) {
    static const struct agent_handler handler = {on_frame, on_failed};
    static const struct request_hooks hooks = {.drained = on_drained, .closed = on_closed};
    struct watching *watching = NEW(struct watching);
    *watching = (struct watching){
        request, agent_call_open(request->session->sandbox, operation, &handler, watching)};
    request_hook(request, &hooks, watching);
}
