#include "core/http/e2b/volume_files.h"

#include <sys/stat.h>

#include "core/http/e2b/adapt.h"
#include "core/http/e2b/files.h"
#include "core/http/fleet/routing.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/download.h"
#include "core/http/v1/helper_session.h"
#include "core/http/v1/sessions.h"
#include "core/http/v1/transfer.h"
#include "core/http/v1/upload.h"
#include "core/image/volumes.h"
#include "core/sandbox/agent_call.h"
#include "core/session/writers.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define MOUNT_POINT "/mnt/volume"
#define HELPER_IDLE_S 1
#define SYNC_PATIENCE (10 * MINUTE)
#define ID_MAX 65534
/* Another host's helper may come first. */
#define TRIES_MAX 5

const struct field e2b_attribute_fields[] = {
    {"uid", FIELD_INTEGER, 0, ID_MAX},
    {"gid", FIELD_INTEGER, 0, ID_MAX},
    {"mode", FIELD_INTEGER, 0, ALLPERMS},
    {0},
};

/* Its attachment of the volume as that is now, or NULL. */
static const json_t *attachment_of(const struct session *session, const json_t *volume) {
    const json_t *volumes = json_object_get(session->settings, "volumes");
    bool is_writer =
        equal(json_get_string(json_object_get(volume, "writer"), "session"), session->id);
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *attachment = json_array_get(volumes, i);
        if (equal(json_get_string(attachment, "name"), json_get_string(volume, "name")) &&
            (is_writer ? json_get_bool(attachment, "writable")
                       : json_get_integer(attachment, "id") == json_get_integer(volume, "id")))
            return attachment;
    }
    return NULL;
}

static struct session *find_reader(const struct tenant *tenant, const json_t *volume) {
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        if (session->tenant == tenant &&
            equal(json_get_string(session->settings, "purpose"), PURPOSE_VOLUME) &&
            attachment_of(session, volume))
            return session;
    return NULL;
}

WAITS static json_t *start_helper(struct request *request, const char *name, bool writes,
                                  struct session **ret_session) {
    AUTO_JSON json_t *body =
        json_pack("{s:i, s:[{s:s, s:s, s:b}]}", "idle_timeout_s", HELPER_IDLE_S, "volumes", "name",
                  name, "path", MOUNT_POINT, "writable", writes);
    return helper_session_start(
        (struct session_plan){request->tenant, request->token->id, PURPOSE_VOLUME}, body,
        ret_session);
}

/* Gives a reference, a problem, or neither if the request has gone to another host. A writer in the
 * store has committed all, and is not woken for a read. */
WAITS static json_t *find_server(struct request *request, const char *name, bool writes,
                                 struct session **ret_session) {
    const json_t *volume = json_object_get(volumes_of(request->tenant), name),
                 *writer = json_object_get(volume, "writer");
    const char *id = writes || json_object_get(writer, "working_copy")
                         ? json_get_string(writer, "session")
                         : NULL;
    if (!volume)
        return problem_new(NOT_FOUND, "there is no volume \"%.80s\"", name);
    if (id && pass_on_for_session(request, id))
        return NULL;
    struct session *session = id       ? session_in_memory(id)
                              : writes ? NULL
                                       : find_reader(request->tenant, volume);
    if (!session || !session_is_live(session))
        return start_helper(request, name, writes, ret_session);
    *ret_session = session_ref(session);
    return NULL;
}

/* Returns the volume's folder in the request's session; or NULL, having seen to the request. */
WAITS static const char *enter(struct request *request, bool writes) {
    struct tenant *tenant = e2b_tenant(request);
    const char *name = request->parameters[0];
    if (!tenant)
        return NULL;
    AUTO_SESSION struct session *session = NULL;
    semaphore_take(&tenant->volume_helpers, 1);
    json_t *problem = find_server(request, name, writes, &session);
    for (unsigned tries = 1; tries < TRIES_MAX && problem && problem_is(problem, INVALID_STATE);
         tries++) {
        json_decref(problem);
        problem = find_server(request, name, writes, &session);
    }
    semaphore_give(&tenant->volume_helpers);
    const json_t *attachment =
        session ? attachment_of(session, json_object_get(volumes_of(tenant), name)) : NULL;
    if (problem || (session && !attachment))
        reply_problem(request, problem
                                   ?: problem_new(CAPACITY_UNAVAILABLE,
                                                  "the volume has changed meanwhile; ask again"));
    if (attachment)
        session_begin_request(request->session = session);
    return json_get_string(attachment, "path");
}

static bool read_attributes(struct request *request, json_t *operation) {
    for (const struct field *field = e2b_attribute_fields; field->name; field++) {
        uint64_t value = UINT64_MAX;
        if (!query_number(request, field->name, 0, field->most, &value))
            return false;
        json_object_set_new(operation, field->name,
                            value == UINT64_MAX ? NULL : json_integer((json_int_t)value));
    }
    bool force = false;
    if (!query_bool(request, "force", &force))
        return false;
    json_object_set_new(operation, "force", json_boolean(force));
    return true;
}

/* Takes the operation, which lacks only its place. */
WAITS static void begin(struct request *request, const char *kind, bool writes, json_t *given,
                        void (*then)(struct request *request, json_t *operation)) {
    AUTO_JSON json_t *operation = given;
    const char *path = query_string(request, "path") ?: "", *root;
    json_object_set_new(operation, "path", json_sprintf("/%s", path + strspn(path, "/")));
    if (!*path || strlen(path) > PATH_BYTES_MAX || !json_object_get(operation, "path"))
        refuse(request, INVALID_REQUEST, "\"path\" is 1 to %d bytes of UTF-8", PATH_BYTES_MAX);
    else if (read_attributes(request, operation) && (root = enter(request, writes))) {
        json_object_set_new(operation, "root", json_string(root));
        request_note(request, "operation", json_incref(operation));
        transfer_begin(request, kind, json_incref(operation), then);
    }
}

static json_t *time_of(const json_t *told, const char *name) {
    return json_string(
        format_exact_time(MAX(MIN(json_get_integer(told, name), INT64_MAX / 1000), 0) * MILLISECOND)
            .text);
}

static json_t *describe(const json_t *told) {
    const char *path = json_get_string(told, "path") ?: "";
    mode_t mode = json_get_integer(told, "mode");
    return json_pack("{s:s, s:s, s:s, s:I, s:i, s:I, s:I, s:o, s:o, s:o, s:s*}", "name",
                     strrchr(path, '/') ? strrchr(path, '/') + 1 : path, "path", path, "type",
                     S_ISDIR(mode)   ? "directory"
                     : S_ISLNK(mode) ? "symlink"
                     : S_ISREG(mode) ? "file"
                                     : "unknown",
                     "size", (json_int_t)json_get_integer(told, "size"), "mode", mode & ALLPERMS,
                     "uid", (json_int_t)json_get_integer(told, "uid"), "gid",
                     (json_int_t)json_get_integer(told, "gid"), "atime",
                     time_of(told, "accessed_ms"), "mtime", time_of(told, "modified_ms"), "ctime",
                     time_of(told, "changed_ms"), "target", json_get_string(told, "target"));
}

static void on_entry(void *userdata, json_t *reply, const struct failure *failure) {
    struct request *request = userdata;
    if (failure)
        reply_problem(request, problem_from_guest(request, failure));
    else if (equal(request->method, "DELETE"))
        reply_empty(request, 204);
    else
        reply_json(request,
                   json_get_bool(json_object_get(request->notes, "operation"), "creates") ? 201
                                                                                          : 200,
                   describe(json_object_get(reply, "entry")));
}

static void ask_for_entry(struct request *request, json_t *operation) {
    agent_ask(request->session->sandbox, operation, SYNC_PATIENCE, on_entry, request);
}

/* A change is answered only once it would outlast a crash. */
static void finish_change(struct request *request, json_t *unused) {
    json_t *operation = json_copy(json_object_get(request->notes, "operation"));
    bool creates = json_get_bool(operation, "creates");
    json_object_update_new(operation,
                           json_pack("{s:s, s:b, s:b, s:s*}", "op", "set_entry", "creates", false,
                                     "is_new", creates, "path", creates ? NULL : "/"));
    ask_for_entry(request, operation);
}

void e2b_volume_read(struct request *request) {
    begin(request, "file.download", false,
          json_pack("{s:s, s:b}", "op", "read", "needs_file", true), download_from_agent);
}

void e2b_volume_stat(struct request *request) {
    begin(request, "file.list", false, json_pack("{s:s}", "op", "stat"), ask_for_entry);
}

static void stream_entries(struct request *request, json_t *operation) {
    static const struct entry_format format = {"[", "]", describe};
    e2b_stream_entries(request, operation, &format);
}

void e2b_volume_list(struct request *request) {
    uint64_t depth = 1;
    if (query_number(request, "depth", 1, UINT32_MAX, &depth))
        begin(request, "file.list", false,
              json_pack("{s:s, s:I}", "op", "walk", "depth", (json_int_t)depth), stream_entries);
}

static void upload(struct request *request, json_t *operation) {
    request_divert(request, finish_change);
    upload_to_agent(request, operation, 201);
}

void e2b_volume_write(struct request *request) {
    begin(request, "file.upload", true, json_pack("{s:s, s:b}", "op", "write", "creates", true),
          upload);
}

static void on_changed(void *request, json_t *reply, const struct failure *failure) {
    if (failure)
        reply_problem(request, problem_from_guest(request, failure));
    else
        finish_change(request, NULL);
}

static void change(struct request *request, json_t *operation) {
    agent_ask(request->session->sandbox, operation, SYNC_PATIENCE, on_changed, request);
}

void e2b_volume_make_folder(struct request *request) {
    begin(request, "file.make_folder", true,
          json_pack("{s:s, s:b}", "op", "make_folder", "creates", true), change);
}

void e2b_volume_remove(struct request *request) {
    if (has_only(query_string(request, "path") ?: "", "/."))
        refuse(request, INVALID_REQUEST, "name the file or folder to remove");
    else
        begin(request, "file.delete", true,
              json_pack("{s:s, s:b}", "op", "remove", "recursive", true), change);
}

void e2b_volume_change(struct request *request) {
    json_t *operation = json_copy(request->body);
    json_object_set_new(operation, "op", json_string("set_entry"));
    begin(request, "file.change", true, operation, ask_for_entry);
}
