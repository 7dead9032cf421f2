/* A folder's entries: one JSON value, which is written as they arrive. */
#include "core/http/e2b/files.h"
#include "core/http/server/agent_stream.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

struct listing {
    struct agent_stream agent_stream;
    const struct entry_format *format;
    bool has_entry;
};

static bool on_frame(void *userdata, const struct frame *frame) {
    struct listing *listing = userdata;
    struct request *request = listing->agent_stream.request;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *told = frame->kind == FRAME_DATA ? frame_json(frame) : NULL;
    if (frame->kind == FRAME_HEARTBEAT)
        return true;
    if (!request_is_answered(request)) {
        if (frame->kind != FRAME_REPLY)
            return false;
        reply_stream(request, 200, "application/json", SIZE_UNKNOWN);
        buffer_printf(&text, "%s", listing->format->opening);
    } else if (told) {
        AUTO_JSON json_t *entry = listing->format->describe(told);
        buffer_printf(&text, "%s", listing->has_entry ? "," : "");
        json_append(&text, entry);
        listing->has_entry = true;
    } else if (frame->kind == FRAME_END) {
        buffer_printf(&text, "%s", listing->format->closing);
    } else {
        return false;
    }
    agent_stream_write(&listing->agent_stream, text.data, text.size);
    if (frame->kind == FRAME_END)
        agent_stream_end(&listing->agent_stream, true);
    return true;
}

void e2b_stream_entries(struct request *request, json_t *operation,
                        const struct entry_format *format) {
    static const struct agent_handler handler = {on_frame, agent_stream_fail,
                                                 .outlasts_pause = agent_stream_outlasts_pause};
    struct listing *listing = NEW(struct listing);
    listing->format = format;
    agent_stream_open(&listing->agent_stream, request, operation, &handler);
}
