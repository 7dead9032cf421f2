#include "core/http/v1/download.h"

#include <sys/stat.h>

#include "core/http/server/agent_stream.h"
#include "core/http/server/problem.h"
#include "core/http/v1/transfer.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define BYTES "application/octet-stream"

struct download {
    struct agent_stream agent_stream;
    bool wants_range;
    uint64_t left; /* to come, once the stream has begun */
};

static const char *type_of(mode_t mode) {
    return S_ISREG(mode)   ? "file"
           : S_ISDIR(mode) ? "directory"
           : S_ISLNK(mode) ? "symlink"
                           : "other";
}

/* The guest's entries are [name, mode, size, modified]. Nothing of them passes unread. */
static bool reply_listing(struct request *request, const json_t *reply) {
    AUTO_JSON json_t *items = json_array();
    const json_t *entries = json_object_get(reply, "items");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *name;
        json_int_t mode, size, modified;
        if (json_unpack(json_array_get(entries, i), "[sIII]", &name, &mode, &size, &modified) < 0)
            return false;
        json_array_append_new(
            items, json_pack("{s:s, s:s, s:I, s:o, s:s}", "name", name, "type", type_of(mode),
                             "size", size, "mode", json_sprintf("%03o", (mode_t)mode & ALLPERMS),
                             "modified_at", format_time(MAX(modified, 0) * SECOND).text));
    }
    reply_json(request, 200,
               json_pack("{s:O, s:s?}", "items", items, "next", json_get_string(reply, "next")));
    return true;
}

static bool reply_file_bytes(struct download *download, const json_t *reply) {
    struct request *request = download->agent_stream.request;
    int64_t size = json_get_integer(reply, "size"), start = json_get_integer(reply, "start");
    int64_t length = json_get_integer(reply, "length");
    if (start < 0 || length < 0 || length > size || start > size - length)
        return false;

    AUTO_FREE char *range = NULL;
    if (download->wants_range && length == 0) {
        agent_call_close(&download->agent_stream.call);
        refuse(request, RANGE_NOT_SATISFIABLE, "the file has only %ld bytes", size);
        range = format_string("bytes */%ld", size);
    } else {
        download->left = length;
        reply_stream(request, download->wants_range ? 206 : 200, BYTES, length);
        if (download->wants_range)
            range = format_string("bytes %ld-%ld/%ld", start, start + length - 1, size);
    }
    AUTO_FREE char *mode =
        format_string("%03o", (mode_t)json_get_integer(reply, "mode") & ALLPERMS);
    if (json_object_get(reply, "mode"))
        reply_header(request, "Mayfly-Mode", mode);
    reply_header(request, "Accept-Ranges", "bytes");
    if (range)
        reply_header(request, "Content-Range", range);
    return true;
}

static bool on_reply(struct download *download, const struct frame *frame) {
    AUTO_JSON json_t *reply = frame_json(frame);
    const char *type = json_get_string(reply, "type");
    if (equal(type, "file"))
        return reply_file_bytes(download, reply);
    if (equal(type, "tar") || equal(type, "stream")) {
        download->left = SIZE_UNKNOWN;
        reply_stream(download->agent_stream.request, 200,
                     equal(type, "tar") ? "application/x-tar" : BYTES, SIZE_UNKNOWN);
        return true;
    }

    if (equal(type, "removed"))
        reply_empty(download->agent_stream.request, 204);
    else if (!equal(type, "listing") || !reply_listing(download->agent_stream.request, reply))
        return false;
    agent_call_close(&download->agent_stream.call);
    return true;
}

static bool on_frame(void *userdata, const struct frame *frame) {
    struct download *download = userdata;
    if (frame->kind == FRAME_HEARTBEAT)
        return true;
    if (!request_is_answered(download->agent_stream.request))
        return frame->kind == FRAME_REPLY && on_reply(download, frame);

    if (frame->kind == FRAME_END) {
        agent_stream_end(&download->agent_stream,
                         download->left == 0 || download->left == SIZE_UNKNOWN);
        return true;
    }
    if (frame->kind != FRAME_DATA || frame->size > download->left)
        return false;
    if (download->left != SIZE_UNKNOWN)
        download->left -= frame->size;
    transfer_count(download->agent_stream.request, frame->data, frame->size);
    agent_stream_write(&download->agent_stream, frame->data, frame->size);
    return true;
}

void download_from_agent(struct request *request, json_t *operation) {
    static const struct agent_handler handler = {on_frame, agent_stream_fail,
                                                 .outlasts_pause = agent_stream_outlasts_pause};
    struct download *download = NEW(struct download);
    download->wants_range = json_object_get(operation, "start") != NULL;
    agent_stream_open(&download->agent_stream, request, operation, &handler);
}
