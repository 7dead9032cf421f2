/* Reading and writing the frames of the agent protocol. */
#pragma once

#include "lib/json.h"
#include "mayfly/agent_protocol.h"

struct frame {
    enum frame_kind kind;
    uint64_t sequence;
    const char *data;
    size_t size;
};

void frame_append(struct buffer *buffer, const struct frame *frame);
void frame_append_json(struct buffer *buffer, enum frame_kind kind, const json_t *value);
/* As many DATA frames as the bytes need. */
void frame_append_data(struct buffer *buffer, const char *data, size_t size);

/* Consumes one frame, whose data lasts until the buffer next grows. Returns 1, or 0 if the frame
 * is not whole yet, or -EBADMSG as soon as its header is wrong. No frame may exceed `json_max`,
 * nor a frame of bytes AGENT_DATA_MAX. */
int frame_take(struct buffer *buffer, size_t json_max, struct frame *ret_frame);

/* The frame's JSON object, or NULL if it holds anything else, or too much. */
json_t *frame_json(const struct frame *frame);
