/* StreamInput: a body of many messages. The first names a command, and the others are its input. */
#include "core/http/e2b/processes.h"
#include "core/http/server/body.h"
#include "core/http/server/connect_framing.h"
#include "core/http/server/problem.h"
#include "core/http/v1/execs.h"
#include "core/sandbox/agent_call.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"

#define BACKLOG_MAX (256 * KIB)
#define MESSAGE_BYTES_MAX (4 * MIB)

enum step {
    UNNAMED,
    FINDING,
    OPENING,
    SENDING,
    CLOSING,
};

struct input_stream {
    struct request *request;
    struct buffer unread;
    enum step step;
    struct agent_call *call;
    bool has_all;
};

static void advance(struct input_stream *stream);

static void on_failed(void *userdata, const struct failure *failure) {
    struct input_stream *stream = userdata;
    stream->call = NULL;
    if (!request_is_answered(stream->request))
        reply_problem(stream->request, problem_from_guest(stream->request, failure));
}

static void on_drained(void *stream) {
    advance(stream);
}

static bool outlasts_pause(void *unused) {
    return true;
}

static bool on_frame(void *userdata, const struct frame *frame);

/* Takes `operation`. */
static void call_agent(struct input_stream *stream, enum step step, json_t *operation) {
    static const struct agent_handler handler = {on_frame, on_failed, on_drained, outlasts_pause};
    agent_call_close(&stream->call);
    stream->step = step;
    if (stream->request->session->sandbox)
        stream->call = agent_call_open(stream->request->session->sandbox, json_incref(operation),
                                       &handler, stream);
    else
        refuse(stream->request, INVALID_STATE, "the sandbox has been paused or has ended");
    json_decref(operation);
}

static bool on_frame(void *userdata, const struct frame *frame) {
    struct input_stream *stream = userdata;
    if (frame->kind != FRAME_REPLY || stream->step == SENDING)
        return frame->kind == FRAME_HEARTBEAT;
    AUTO_JSON json_t *reply = frame_json(frame);
    const char *id = json_get_string(json_array_get(json_object_get(reply, "items"), 0), "id");
    if (stream->step == OPENING) {
        stream->step = SENDING;
        advance(stream);
    } else if (stream->step == FINDING && is_exec_id(id)) {
        call_agent(stream, OPENING, json_pack("{s:s, s:s}", "op", "input", "id", id));
    } else if (stream->step == FINDING) {
        agent_call_close(&stream->call);
        refuse(stream->request, NOT_FOUND, "no such command is running");
    } else {
        struct buffer text = {0};
        agent_call_close(&stream->call);
        connect_append(&text, json_object());
        connect_append_last(&text, json_object());
        reply_buffer(stream->request, 200, CONNECT_STREAM_TYPE, &text);
    }
    return true;
}

static bool take_message(struct input_stream *stream, const json_t *message) {
    const json_t *selector = json_object_get(json_object_get(message, "start"), "process"),
                 *input = json_object_get(json_object_get(message, "data"), "input");
    AUTO_BUFFER struct buffer bytes = {0};
    if (stream->step == UNNAMED &&
        (json_get_integer(selector, "pid") || json_get_string(selector, "tag"))) {
        json_t *operation = json_pack("{s:s}", "op", "processes");
        json_copy_members(operation, selector, "pid tag");
        call_agent(stream, FINDING, operation);
        return true;
    }
    if (stream->step == UNNAMED || selector || !message ||
        !append_unbase64(&bytes, json_get_string(input, "stdin") ?: json_get_string(input, "pty") ?: ""))
        return false;
    agent_call_send(stream->call, bytes.data, bytes.size);
    return true;
}

static bool has_room(const struct input_stream *stream) {
    return !request_is_answered(stream->request) &&
           (stream->step == UNNAMED ||
            (stream->step == SENDING && agent_call_backlog(stream->call) < BACKLOG_MAX));
}

static void advance(struct input_stream *stream) {
    struct request *request = stream->request;
    struct buffer *unread = &stream->unread;
    bool is_good = true;
    while (is_good && has_room(stream)) {
        struct buffer text;
        int found = connect_peek(unread, MESSAGE_BYTES_MAX, &text);
        is_good =
            found == 0 || (found > 0 && body_check_structure(text.data, text.size, IGNORED) == 0);
        if (found == 0 || !is_good)
            break;
        AUTO_JSON json_t *message = json_loadb(text.data, text.size, 0, NULL);
        buffer_consume(unread, text.data + text.size - unread->data);
        is_good = take_message(stream, message);
    }
    bool is_over = stream->has_all && has_room(stream);
    if (!is_good || (is_over && (unread->size > 0 || stream->step == UNNAMED))) {
        agent_call_close(&stream->call);
        refuse(request, INVALID_REQUEST,
               "give a \"start\", and then \"data\" in whole messages of up to 4 MiB and %d values",
               BODY_VALUES_MAX);
    } else if (is_over) {
        stream->step = CLOSING;
        agent_call_send_end(stream->call);
    } else if (!request_is_answered(request)) {
        request_hold(request, !has_room(stream));
    }
}

static void on_body(struct request *request, const char *data, size_t size) {
    struct input_stream *stream = request->state;
    buffer_append(&stream->unread, data, size);
    advance(stream);
}

static void on_body_end(struct request *request) {
    struct input_stream *stream = request->state;
    stream->has_all = true;
    advance(stream);
}

static void on_closed(struct request *request) {
    struct input_stream *stream = request->state;
    agent_call_close(&stream->call);
    buffer_free(&stream->unread);
    free(stream);
}

void e2b_stream_input(struct request *request) {
    static const struct request_hooks hooks = {on_body, on_body_end, .closed = on_closed};
    struct input_stream *stream = NEW(struct input_stream);
    stream->request = request;
    request_hook(request, &hooks, stream);
    advance(stream);
}
