#include "core/http/server/connect_framing.h"

#include <endian.h>
#include <string.h>

#define FLAG_LAST 2

struct __attribute__((packed)) header {
    uint8_t flags;
    uint32_t size;
};

static void append(struct buffer *text, uint8_t flags, json_t *value) {
    struct header header = {flags};
    size_t start = text->size;
    buffer_append(text, &header, sizeof header);
    json_append(text, value);
    json_decref(value);
    header.size = htobe32(text->size - start - sizeof header);
    memcpy(text->data + start, &header, sizeof header);
}

void connect_append(struct buffer *text, json_t *message) {
    append(text, 0, message);
}

void connect_append_last(struct buffer *text, json_t *trailer) {
    append(text, FLAG_LAST, trailer);
}

int connect_peek(const struct buffer *stream, size_t most, struct buffer *ret_text) {
    struct header header;
    if (stream->size < sizeof header)
        return 0;
    memcpy(&header, stream->data, sizeof header);
    *ret_text = (struct buffer){.data = stream->data + sizeof header, .size = be32toh(header.size)};
    return header.flags || ret_text->size > most ? -EINVAL
                                                 : ret_text->size <= stream->size - sizeof header;
}

int connect_unwrap(struct buffer *body, struct failure *failure) {
    struct buffer text;
    if (connect_peek(body, SIZE_MAX, &text) <= 0 || text.size != body->size - sizeof(struct header))
        return fail(failure, -EINVAL,
                    "the body must be one message of " CONNECT_STREAM_TYPE ", not compressed");
    body->data = text.data;
    body->size = text.size;
    return 0;
}
