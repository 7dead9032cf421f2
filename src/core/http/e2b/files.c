#include "core/http/e2b/files.h"

#include <sys/stat.h>

#include "core/http/e2b/adapt.h"
#include "core/http/server/connect_framing.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/download.h"
#include "core/http/v1/sessions.h"
#include "core/http/v1/transfer.h"
#include "core/http/v1/watch.h"
#include "core/sandbox/agent_call.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"
#include "lib/utf8.h"

const struct field e2b_path_fields[] = {
    {"path", FIELD_STRING, 0, PATH_BYTES_MAX},
    {"depth", FIELD_INTEGER, 0, UINT32_MAX},
    {"recursive", FIELD_BOOLEAN},
    {"includeEntry", FIELD_BOOLEAN},
    {"allowNetworkMounts", FIELD_SHOWN},
    {"watcherId", FIELD_WORD},
    {0},
};

const struct field e2b_move_fields[] = {
    {"source", FIELD_STRING, 1, PATH_BYTES_MAX},
    {"destination", FIELD_STRING, 1, PATH_BYTES_MAX},
    {0},
};

/* The audit shows where a relative path starts. */
static json_t *anchored(const char *path) {
    bool is_anchored = *path == '/' || equal(path, "~") || after_prefix(path, "~/");
    return json_sprintf("%s%s", is_anchored ? "" : "~/", path);
}

json_t *e2b_file_operation(struct request *request, const char *name, const char *path) {
    path = path ?: "";
    if (strlen(path) > PATH_BYTES_MAX || !utf8_is_valid(path, strlen(path))) {
        refuse(request, INVALID_REQUEST, "a path is at most %d bytes of UTF-8", PATH_BYTES_MAX);
        return NULL;
    }
    AUTO_JSON json_t *operation =
        json_pack("{s:s, s:o, s:b}", "op", name, "path", anchored(path), "creates_anywhere", true);
    return e2b_add_user(request, operation) ? json_incref(operation) : NULL;
}

/* Takes the reference to `more`. */
static void begin(struct request *request, const char *kind, const char *name, const char *path,
                  json_t *more, void (*then)(struct request *request, json_t *operation)) {
    json_t *operation = e2b_file_operation(request, name, path);
    json_object_update_new(operation, more);
    if (operation)
        transfer_begin(request, kind, operation, then);
}

static json_t *permissions_of(mode_t mode) {
    char text[] = "-rwxrwxrwx";
    text[0] = S_ISDIR(mode) ? 'd' : S_ISLNK(mode) ? 'L' : '-';
    for (size_t i = 1; text[i]; i++)
        text[i] = mode & S_IRUSR >> (i - 1) ? text[i] : '-';
    return json_string(text);
}

json_t *e2b_describe_entry(const json_t *told) {
    const char *path = json_get_string(told, "path") ?: "", *key;
    mode_t mode = json_get_integer(told, "mode");
    uint64_t modified =
        MAX(MIN(json_get_integer(told, "modified_ms"), INT64_MAX / 1000), 0) * MILLISECOND;
    json_t *metadata = json_object(), *value;
    json_object_foreach (json_object_get(told, "metadata"), key, value)
        json_object_set_new(metadata, key, json_string(json_string_value(value)));
    return json_pack(
        "{s:s, s:s, s:s, s:o, s:i, s:o, s:s, s:s, s:s, s:s*, s:o}", "name",
        strrchr(path, '/') ? strrchr(path, '/') + 1 : path, "path", path, "type",
        S_ISDIR(mode)   ? "FILE_TYPE_DIRECTORY"
        : S_ISLNK(mode) ? "FILE_TYPE_SYMLINK"
        : S_ISREG(mode) ? "FILE_TYPE_FILE"
                        : "FILE_TYPE_UNSPECIFIED",
        "size", json_sprintf("%ld", json_get_integer(told, "size")), "mode", mode & ACCESSPERMS,
        "permissions", permissions_of(mode), "owner", json_get_string(told, "owner") ?: "", "group",
        json_get_string(told, "group") ?: "", "modifiedTime", format_exact_time(modified).text,
        "symlinkTarget", json_get_string(told, "real_path") ?: json_get_string(told, "target"),
        "metadata", metadata);
}

void e2b_read_file(struct request *request) {
    begin(request, "file.download", "read", query_string(request, "path"),
          json_pack("{s:b}", "needs_file", true), download_from_agent);
}

static void on_entry(void *request, json_t *reply, const struct failure *failure) {
    if (failure)
        reply_problem(request, problem_from_guest(request, failure));
    else if (json_get_bool(reply, "existed"))
        reply_json(
            request, 409,
            json_pack("{s:s, s:s}", "code", "already_exists", "message", "the folder exists"));
    else
        reply_json(
            request, 200,
            json_pack("{s:o}", "entry", e2b_describe_entry(json_object_get(reply, "entry"))));
}

static void ask_for_entry(struct request *request, json_t *operation) {
    agent_ask(request->session->sandbox, operation, 0, on_entry, request);
}

static const char *path_of(const struct request *request) {
    return json_get_string(request->body, "path");
}

void e2b_stat(struct request *request) {
    begin(request, "file.list", "stat", path_of(request), json_object(), ask_for_entry);
}

void e2b_make_folder(struct request *request) {
    begin(request, "file.make_folder", "make_folder", path_of(request), json_object(),
          ask_for_entry);
}

void e2b_move(struct request *request) {
    const char *from = json_get_string(request->body, "source"),
               *to = json_get_string(request->body, "destination");
    if (from && to)
        begin(request, "file.move", "move", from, json_pack("{s:o}", "to", anchored(to)),
              ask_for_entry);
    else
        refuse(request, INVALID_REQUEST, "give both \"source\" and \"destination\"");
}

/* An empty variable in a client's script must not cost it the whole home. */
void e2b_remove(struct request *request) {
    if (has_only(path_of(request) ?: "", "/.~")) {
        refuse(request, INVALID_REQUEST, "name the file or folder to remove");
        return;
    }
    request_divert(request, e2b_reply_nothing);
    begin(request, "file.delete", "remove", path_of(request),
          json_pack("{s:b, s:b}", "recursive", true, "may_be_missing", true), download_from_agent);
}

static void stream_entries(struct request *request, json_t *operation) {
    static const struct entry_format format = {"{\"entries\":[", "]}", e2b_describe_entry};
    e2b_stream_entries(request, operation, &format);
}

void e2b_list_folder(struct request *request) {
    begin(request, "file.list", "walk", path_of(request),
          json_pack("{s:I}", "depth", (json_int_t)(json_get_integer(request->body, "depth") ?: 1)),
          stream_entries);
}

static json_t *watch_options(const struct request *request) {
    return json_pack("{s:b, s:b, s:O*}", "recursive", json_get_bool(request->body, "recursive"),
                     "describes", json_get_bool(request->body, "includeEntry"), "watcher",
                     json_object_get(request->notes, "watcher"));
}

void e2b_watch(struct request *request) {
    request_note(request, "is_watch", json_true());
    begin(request, "file.watch", "watch", path_of(request), watch_options(request),
          watch_through_agent);
}

/* NULL for an overflow, of which the SDKs know nothing. */
static const char *event_type(const json_t *change) {
    const char *type = json_get_string(change, "type");
    if (equal(type, "modified"))
        return json_get_bool(change, "is_of_attributes") ? "EVENT_TYPE_CHMOD" : "EVENT_TYPE_WRITE";
    if (equal(type, "deleted"))
        return json_get_bool(change, "is_move") ? "EVENT_TYPE_RENAME" : "EVENT_TYPE_REMOVE";
    return equal(type, "created") ? "EVENT_TYPE_CREATE" : NULL;
}

static json_t *describe_change(const json_t *change) {
    const json_t *entry = json_object_get(change, "entry");
    return json_pack("{s:s, s:s*, s:o*}", "name", json_get_string(change, "path") ?: "", "type",
                     event_type(change), "entry", entry ? e2b_describe_entry(entry) : NULL);
}

void e2b_append_change(struct request *request, uint64_t sequence, const json_t *change,
                       struct buffer *text) {
    if (!change)
        connect_append(text, json_pack("{s:{}}", "start"));
    else if (event_type(change))
        connect_append(text, json_pack("{s:o}", "filesystem", describe_change(change)));
}

static void on_watcher_made(void *userdata, json_t *reply, const struct failure *failure) {
    struct request *request = userdata;
    if (failure)
        reply_problem(request, problem_from_guest(request, failure));
    else
        reply_json(request, 200,
                   json_pack("{s:O}", "watcherId", json_object_get(request->notes, "watcher")));
}

static void ask_for_watcher(struct request *request, json_t *operation) {
    agent_ask(request->session->sandbox, operation, 0, on_watcher_made, request);
}

/* It lives in the guest, and so lasts through pauses and restarts of the daemon. */
void e2b_create_watcher(struct request *request) {
    char id[21];
    random_id(id, sizeof id);
    request_note(request, "watcher", json_string(id));
    begin(request, "file.watch", "watch", path_of(request), watch_options(request),
          ask_for_watcher);
}

static void poll_watcher(struct request *request, bool stops) {
    static const struct entry_format format = {"{\"events\":[", "]}", describe_change};
    e2b_stream_entries(request,
                       json_pack("{s:s, s:s, s:b}", "op", "changes", "watcher",
                                 json_get_string(request->body, "watcherId") ?: "", "stops", stops),
                       &format);
}

void e2b_get_watcher_events(struct request *request) {
    poll_watcher(request, false);
}

void e2b_remove_watcher(struct request *request) {
    poll_watcher(request, true);
}
