#include "cli/event_stream.h"

#include "lib/base64.h"
#include "lib/text.h"

static void read_line(struct event_stream *stream, const char *line) {
    const char *value;
    if ((value = after_prefix(line, "id: "))) {
        parse_number(value, 10, &stream->id);
    } else if ((value = after_prefix(line, "event: "))) {
        snprintf(stream->name, sizeof stream->name, "%s", value);
    } else if ((value = after_prefix(line, "data: "))) {
        AUTO_JSON json_t *data = json_loads(value, JSON_ALLOW_NUL, NULL);
        stream->last_id = stream->id;
        stream->on_event(stream->userdata, stream->name, data);
    }
}

void event_stream_feed(void *userdata, const char *data, size_t size) {
    struct event_stream *stream = userdata;
    struct buffer *unread = &stream->unread;
    buffer_append(unread, data, size);
    for (char *end; unread->size > 0 && (end = memchr(unread->data, '\n', unread->size));) {
        *end = '\0';
        read_line(stream, unread->data);
        buffer_consume(unread, end - unread->data + 1);
    }
}

void event_append_output(const json_t *data, struct buffer *bytes) {
    const json_t *text = json_object_get(data, "text");
    buffer_append(bytes, json_string_value(text), json_string_length(text));
    append_unbase64(bytes, json_get_string(data, "base64") ?: "");
}
