#include "lib/frame.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

static void write_header(char *place, const struct frame *frame) {
    struct frame_header header = {
        .size = htole32(frame->size),
        .kind = htole32(frame->kind),
        .sequence = htole64(frame->sequence),
    };
    memcpy(place, &header, sizeof header);
}

void frame_append(struct buffer *buffer, const struct frame *frame) {
    write_header(buffer_reserve(buffer, sizeof(struct frame_header) + frame->size), frame);
    buffer->size += sizeof(struct frame_header);
    buffer_append(buffer, frame->data, frame->size);
}

void frame_append_json(struct buffer *buffer, enum frame_kind kind, const json_t *value) {
    struct frame frame = {.kind = kind};
    size_t start = buffer->size;
    frame_append(buffer, &frame);
    json_append(buffer, value);
    frame.size = buffer->size - start - sizeof(struct frame_header);
    write_header(buffer->data + start, &frame);
}

void frame_append_data(struct buffer *buffer, const char *data, size_t size) {
    for (size_t done = 0; done < size; done += AGENT_DATA_MAX)
        frame_append(buffer, &(struct frame){.kind = FRAME_DATA,
                                             .data = data + done,
                                             .size = MIN(size - done, AGENT_DATA_MAX)});
}

int frame_take(struct buffer *buffer, size_t json_max, struct frame *ret_frame) {
    struct frame_header header;
    if (buffer->size < sizeof header)
        return 0;
    memcpy(&header, buffer->data, sizeof header);

    uint32_t kind = le32toh(header.kind);
    size_t size = le32toh(header.size);
    bool is_bytes = kind == FRAME_DATA || kind == FRAME_STDOUT || kind == FRAME_STDERR;
    if (kind < FRAME_REQUEST || kind >= FRAME_KIND_COUNT ||
        size > (is_bytes ? AGENT_DATA_MAX : json_max))
        return -EBADMSG;
    if (buffer->size - sizeof header < size)
        return 0;

    *ret_frame = (struct frame){kind, le64toh(header.sequence), buffer->data + sizeof header, size};
    buffer_consume(buffer, sizeof header + size);
    return 1;
}

json_t *frame_json(const struct frame *frame) {
    struct json_weight weight = json_weigh(frame->data, frame->size);
    if (weight.commas >= AGENT_VALUES_MAX || weight.containers > AGENT_CONTAINERS_MAX ||
        weight.depth > AGENT_DEPTH_MAX)
        return NULL;
    json_t *value = json_loadb(frame->data, frame->size, JSON_ALLOW_NUL, NULL);
    if (json_is_object(value))
        return value;
    json_decref(value);
    return NULL;
}
