#include "core/http/v1/upload.h"

#include "core/http/server/dialect.h"
#include "core/http/server/problem.h"
#include "core/http/server/route.h"
#include "core/http/v1/transfer.h"
#include "core/sandbox/agent_call.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define BACKLOG_MAX (256 * KIB)

struct upload {
    struct request *request;
    struct agent_call *call;
    unsigned status;
    bool is_input, is_accepted, is_sent;
};

static bool on_frame(void *userdata, const struct frame *frame) {
    struct upload *upload = userdata;
    if (frame->kind != FRAME_REPLY)
        return frame->kind == FRAME_HEARTBEAT;
    if (!upload->is_accepted) {
        upload->is_accepted = true;
        request_hold(upload->request, false);
        return true;
    }
    if (!upload->is_sent)
        return false;
    agent_call_close(&upload->call);
    reply_empty(upload->request, upload->status);
    return true;
}

static void on_failed(void *userdata, const struct failure *failure) {
    struct upload *upload = userdata;
    upload->call = NULL;
    /* A file takes its place only once it is whole. */
    enum progress progress = upload->is_input && upload->is_accepted ? BEGUN
                             : upload->is_sent                       ? PERHAPS_BEGUN
                                                                     : NOT_BEGUN;
    reply_problem(upload->request,
                  problem_from_call(upload->request, failure, progress,
                                    upload->is_input ? "the command may have had a part of it"
                                                     : "it is safe to send it again"));
}

static bool outlasts_pause(void *userdata) {
    return ((struct upload *)userdata)->request->route->dialect;
}

static void on_drained(void *userdata) {
    struct upload *upload = userdata;
    if (upload->is_accepted)
        request_hold(upload->request, false);
}

static void on_body(struct request *request, const char *data, size_t size) {
    struct upload *upload = request->state;
    transfer_count(request, data, size);
    agent_call_send(upload->call, data, size);
    request_hold(request, agent_call_backlog(upload->call) >= BACKLOG_MAX);
}

static void on_body_end(struct request *request) {
    struct upload *upload = request->state;
    upload->is_sent = true;
    agent_call_send_end(upload->call);
}

/* If the client left early, the agent never sees the end, and keeps nothing. */
static void on_closed(struct request *request) {
    struct upload *upload = request->state;
    agent_call_close(&upload->call);
    free(upload);
}

void upload_to_agent(struct request *request, json_t *operation, unsigned status) {
    static const struct agent_handler handler = {on_frame, on_failed, on_drained, outlasts_pause};
    static const struct request_hooks hooks = {on_body, on_body_end, .closed = on_closed};
    struct upload *upload = NEW(struct upload);
    *upload = (struct upload){request, .status = status,
                              .is_input = equal(json_get_string(operation, "op"), "input")};
    upload->call = agent_call_open(request->session->sandbox, operation, &handler, upload);
    request_hook(request, &hooks, upload);
}

void upload_bytes_to_agent(struct request *request, json_t *operation, const struct buffer *bytes) {
    upload_to_agent(request, operation, 204);
    on_body(request, bytes->data, bytes->size);
    on_body_end(request);
}
