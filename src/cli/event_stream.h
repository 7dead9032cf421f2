/* Reads the server-sent events that mayfly writes: each with an id, a name and one line of JSON. */
#pragma once

#include "lib/json.h"

struct event_stream {
    void (*on_event)(void *userdata, const char *name, const json_t *data);
    void *userdata;

    uint64_t last_id; /* of the last whole event */
    uint64_t id;
    char name[32];
    struct buffer unread;
};

/* `stream` is a struct event_stream. The bytes may be cut anywhere. */
void event_stream_feed(void *stream, const char *data, size_t size);
/* Appends the bytes of a stdout or a stderr event. */
void event_append_output(const json_t *data, struct buffer *bytes);
