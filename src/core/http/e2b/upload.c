/* Writing files: one as the whole body, or any number as the parts of a form. The parts take turns,
 * each audited and all or nothing. The body is held while any waits, so memory stays constant. */
#include <microhttpd.h>

#include "core/http/e2b/files.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/transfer.h"
#include "core/sandbox/agent_call.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define BACKLOG_MAX (256 * KIB)
#define FORM_BUFFER (64 * KIB)
#define PARTS_MAX 10000
#define METADATA_BYTES_MAX (2 * KIB)
#define WRITTEN_BYTES_MAX (16 * MIB)

enum step {
    WAITING,
    OPENING, /* for the audit, and then for the agent's go-ahead */
    SENDING,
    CLOSING,
};

struct part {
    struct link link;
    char *name;
    struct buffer bytes; /* not yet sent */
    bool has_bytes, is_whole;
};

struct writing {
    struct request *request;
    struct MHD_PostProcessor *form; /* NULL for a plain body, and once it has ended */
    json_t *options;
    struct link parts;
    struct part *arriving;
    size_t count;
    enum step step; /* of the first part */
    struct agent_call *call;
    struct buffer written; /* the reply so far */
    bool has_all;
};

static void advance(struct writing *writing);

static void free_part(struct part *part) {
    list_remove(&part->link);
    buffer_free(&part->bytes);
    free(part->name);
    free(part);
}

static void add_part(struct writing *writing, const char *name) {
    if (writing->arriving)
        writing->arriving->is_whole = true;
    writing->arriving = NEW(struct part);
    writing->arriving->name = copy_string(name);
    list_append(&writing->parts, &writing->arriving->link);
    writing->count++;
}

static void note_written(struct writing *writing, const struct frame *frame) {
    AUTO_JSON json_t *reply = frame_json(frame);
    AUTO_JSON json_t *entry = e2b_describe_entry(json_object_get(reply, "entry"));
    AUTO_JSON json_t *item = json_pack(
        "{s:O, s:s, s:O, s:O}", "name", json_object_get(entry, "name"), "type", "file", "path",
        json_object_get(entry, "path"), "metadata", json_object_get(entry, "metadata"));
    buffer_printf(&writing->written, "%s", writing->written.size ? "," : "[");
    json_append(&writing->written, item);
}

static bool on_frame(void *userdata, const struct frame *frame) {
    struct writing *writing = userdata;
    if (frame->kind != FRAME_REPLY || writing->step == SENDING ||
        writing->written.size > WRITTEN_BYTES_MAX)
        return frame->kind == FRAME_HEARTBEAT;
    if (writing->step == CLOSING) {
        note_written(writing, frame);
        agent_call_close(&writing->call);
        transfer_end(writing->request, 200, true);
        free_part(LIST_FIRST(&writing->parts, struct part, link));
    }
    writing->step = writing->step == OPENING ? SENDING : WAITING;
    advance(writing);
    return true;
}

static void on_failed(void *userdata, const struct failure *failure) {
    struct writing *writing = userdata;
    writing->call = NULL;
    if (!request_is_answered(writing->request))
        reply_problem(writing->request, problem_from_guest(writing->request, failure));
}

/* The SDKs would not send it again. */
static bool outlasts_pause(void *unused) {
    return true;
}

static void on_drained(void *writing) {
    advance(writing);
}

static void on_audited(struct request *request, json_t *operation) {
    static const struct agent_handler handler = {on_frame, on_failed, on_drained, outlasts_pause};
    struct writing *writing = request->state;
    writing->call = agent_call_open(request->session->sandbox, operation, &handler, writing);
}

/* A form escapes these three in a file's name, and nothing else. */
static char *path_from_form(const char *name) {
    static const char *const escapes[][2] = {{"%22", "\""}, {"%0D", "\r"}, {"%0A", "\n"}};
    char *path = copy_string(name);
    for (size_t i = 0; i < ARRAY_SIZE(escapes); i++) {
        for (char *found = path; (found = strstr(found, escapes[i][0])); found++) {
            *found = *escapes[i][1];
            memmove(found + 1, found + 3, strlen(found + 3) + 1);
        }
    }
    return path;
}

static void open_part(struct writing *writing, const struct part *part) {
    struct request *request = writing->request;
    AUTO_FREE char *named = path_from_form(part->name);
    const char *path = query_string(request, "path") ?: named;
    if (!*path || path[strlen(path) - 1] == '/') {
        refuse(request, INVALID_REQUEST, "name the file to write");
        return;
    }
    json_t *operation = e2b_file_operation(request, "write", path);
    json_object_update(operation, writing->options);
    writing->step = OPENING;
    if (operation)
        transfer_begin(request, "file.upload", operation, on_audited);
}

static void advance(struct writing *writing) {
    struct request *request = writing->request;
    struct part *part = LIST_FIRST(&writing->parts, struct part, link);
    if (request_is_answered(request))
        return;
    if (!part && writing->has_all) {
        buffer_printf(&writing->written, "%s]", writing->written.size ? "" : "[");
        reply_buffer(request, 200, "application/json", &writing->written);
        return;
    }
    if (part && writing->step == WAITING)
        open_part(writing, part);
    if (part && writing->step == SENDING) {
        transfer_count(request, part->bytes.data, part->bytes.size);
        agent_call_send(writing->call, part->bytes.data, part->bytes.size);
        buffer_free(&part->bytes);
        if (part->is_whole) {
            agent_call_send_end(writing->call);
            writing->step = CLOSING;
        }
    }
    request_hold(request, part && (writing->step != SENDING || !writing->call ||
                                   agent_call_backlog(writing->call) >= BACKLOG_MAX));
}

/* The library may begin a part with no bytes, and then give its first ones at offset zero again. */
static enum MHD_Result on_piece(void *userdata, enum MHD_ValueKind kind, const char *field,
                                const char *name, const char *type, const char *encoding,
                                const char *data, uint64_t offset, size_t size) {
    struct writing *writing = userdata;
    struct part *part = writing->arriving;
    if (!equal(field, "file"))
        return MHD_YES;
    if (!part || (offset == 0 && (part->has_bytes || !equal(part->name, name ?: ""))))
        add_part(writing, name ?: "");
    writing->arriving->has_bytes |= size > 0;
    buffer_append(&writing->arriving->bytes, data, size);
    return writing->count <= PARTS_MAX ? MHD_YES : MHD_NO;
}

static void refuse_form(struct writing *writing) {
    agent_call_close(&writing->call);
    if (writing->count > PARTS_MAX)
        refuse(writing->request, TOO_LARGE, "one call may write %d files", PARTS_MAX);
    else
        refuse(writing->request, INVALID_REQUEST, "the body is not whole multipart/form-data");
}

static void on_body(struct request *request, const char *data, size_t size) {
    struct writing *writing = request->state;
    if (!writing->form)
        buffer_append(&writing->arriving->bytes, data, size);
    else if (MHD_post_process(writing->form, data, size) != MHD_YES)
        refuse_form(writing);
    advance(writing);
}

static bool end_form(struct writing *writing) {
    bool is_whole = !writing->form || MHD_destroy_post_processor(writing->form) == MHD_YES;
    writing->form = NULL;
    return is_whole;
}

static void on_body_end(struct request *request) {
    struct writing *writing = request->state;
    if (!end_form(writing))
        refuse_form(writing);
    else if (writing->arriving)
        writing->arriving->is_whole = true;
    writing->has_all = true;
    advance(writing);
}

/* If the client left early, the agent never sees the end of that file, and keeps nothing of it. */
static void on_closed(struct request *request) {
    struct writing *writing = request->state;
    end_form(writing);
    agent_call_close(&writing->call);
    LIST_FOR_EACH (struct part, part, &writing->parts, link)
        free_part(part);
    buffer_free(&writing->written);
    json_decref(writing->options);
    free(writing);
}

void e2b_write_files(struct request *request) {
    static const struct request_hooks hooks = {on_body, on_body_end, .closed = on_closed};
    const char *encoding = request_header(request, "Content-Encoding") ?: "identity";
    bool is_form = strcasestr(request_header(request, "Content-Type") ?: "", "multipart/form-data");
    bool is_gzip = !is_form && strcasecmp(encoding, "gzip") == 0;
    json_t *metadata = request_headers_after(request, "x-metadata-");
    struct writing *writing = NEW(struct writing);
    writing->request = request;
    writing->options =
        json_pack("{s:b, s:b, s:o}", "describes", true, "gzip", is_gzip, "metadata", metadata);
    list_init(&writing->parts);
    request_hook(request, &hooks, writing);

    if (is_form)
        writing->form =
            MHD_create_post_processor(request_connection(request), FORM_BUFFER, on_piece, writing);
    else
        add_part(writing, "");
    if (is_form && !writing->form)
        refuse_form(writing);
    else if (!is_gzip && strcasecmp(encoding, "identity") != 0)
        refuse(request, INVALID_REQUEST, "the only Content-Encoding is gzip, of a plain body");
    else if (json_dumpb(metadata, NULL, 0, JSON_COMPACT) > METADATA_BYTES_MAX)
        refuse(request, TOO_LARGE, "a file's metadata may have %lu bytes", METADATA_BYTES_MAX);
    advance(writing);
}
