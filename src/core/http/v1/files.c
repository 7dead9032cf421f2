#include "core/http/v1/files.h"

#include <sys/stat.h>

#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/download.h"
#include "core/http/v1/sessions.h"
#include "core/http/v1/transfer.h"
#include "core/http/v1/upload.h"
#include "core/http/v1/watch.h"
#include "lib/allocate.h"
#include "lib/byte_range.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "mayfly/agent_protocol.h"

#define ENTRIES_PER_PAGE 10000

static bool has_segment(const char *path, const char *segment) {
    AUTO_FREE char *enclosed = format_string("/%s/", path);
    AUTO_FREE char *wanted = format_string("/%s/", segment);
    return strstr(enclosed, wanted) != NULL;
}

/* Returns what is wrong with the path, or NULL. */
static const char *find_path(const struct request *request, char **ret_path) {
    const char *relative = request->parameters[1], *absolute = query_string(request, "path");
    if (absolute && *relative)
        return "give the path either after /files/ or as ?path=, not both";
    if (absolute && absolute[0] != '/' && !is_in_home(absolute))
        return "\"path\" must be absolute, or begin with ~/; a path after /files/ is relative "
               "to " WORKSPACE;
    if (relative[0] == '/' || has_segment(relative, ".."))
        return "the path leaves " WORKSPACE "; use ?path= with an absolute path";

    *ret_path = absolute ? copy_string(absolute)
                         : format_string(WORKSPACE "%s%s", *relative ? "/" : "", relative);
    return strlen(*ret_path) > PATH_BYTES_MAX ? "the path is longer than 4095 bytes" : NULL;
}

/* The part of the agent's request that all three methods share; or NULL, having refused. */
static json_t *begin_operation(struct request *request, const char *name) {
    AUTO_FREE char *path = NULL;
    const char *flaw = find_path(request, &path);
    if (strlen(query_string(request, "user") ?: "") > USER_BYTES_MAX)
        flaw = "\"user\" is longer than 255 bytes";
    if (flaw) {
        refuse(request, INVALID_REQUEST, "%s", flaw);
        return NULL;
    }
    return json_pack("{s:s, s:s, s:s*}", "op", name, "path", path, "user",
                     query_string(request, "user"));
}

void get_file(struct request *request) {
    AUTO_JSON json_t *operation = begin_operation(request, "read");
    uint64_t limit = ENTRIES_PER_PAGE;
    if (!operation || !query_number(request, "limit", 1, ENTRIES_PER_PAGE, &limit))
        return;
    json_object_update_new(operation, json_pack("{s:I, s:s*, s:b}", "limit", (json_int_t)limit,
                                                "cursor", query_string(request, "cursor"), "tar",
                                                request_accepts(request, "application/x-tar")));
    struct byte_range range;
    if (parse_range(request_header(request, "Range") ?: "", &range))
        json_object_update_new(operation, json_pack("{s:I, s:I}", "start", (json_int_t)range.start,
                                                    "end", (json_int_t)range.end));
    transfer_begin(request, "file.download", json_incref(operation), download_from_agent);
}

void watch_folder(struct request *request) {
    AUTO_JSON json_t *operation = begin_operation(request, "watch");
    bool recursive = false;
    if (!operation || !query_bool(request, "recursive", &recursive))
        return;
    json_object_set_new(operation, "recursive", json_boolean(recursive));
    transfer_begin(request, "file.watch", json_incref(operation), watch_through_agent);
}

static bool read_mode(struct request *request, json_t *operation) {
    const char *text = query_string(request, "mode");
    uint64_t mode;
    if (text && (!parse_number(text, 8, &mode) || mode > ALLPERMS)) {
        refuse(request, INVALID_REQUEST, "\"mode\" must be octal, such as 644 or 755");
        return false;
    }
    if (text)
        json_object_set_new(operation, "mode", json_integer((json_int_t)mode));
    return true;
}

static void upload_file(struct request *request, json_t *operation) {
    upload_to_agent(request, operation, 201);
}

void put_file(struct request *request) {
    AUTO_JSON json_t *operation = begin_operation(request, "write");
    bool extract = false;
    if (!operation || !query_bool(request, "extract", &extract) || !read_mode(request, operation))
        return;
    const char *path = json_get_string(operation, "path");
    if (!extract && path[strlen(path) - 1] == '/') {
        refuse(request, INVALID_REQUEST,
               "the path ends in a slash: name a file, or add ?extract=true");
        return;
    }

    json_object_set_new(operation, "extract", json_boolean(extract));
    uint64_t size = request_body_size(request);
    uint64_t disk = session_limit(request->session, "disk_bytes");
    if (size != SIZE_UNKNOWN && size > disk) {
        refuse(request, DISK_FULL, "the body has %lu bytes, and the session's whole disk %lu", size,
               disk);
        return;
    }
    if (size != SIZE_UNKNOWN)
        json_object_set_new(operation, "size", json_integer((json_int_t)size));
    transfer_begin(request, "file.upload", json_incref(operation), upload_file);
}

void delete_file(struct request *request) {
    AUTO_JSON json_t *operation = begin_operation(request, "remove");
    bool recursive = false;
    if (!operation || !query_bool(request, "recursive", &recursive))
        return;
    /* An empty variable in a client's script must not cost it the whole workspace. */
    if (has_only(query_string(request, "path") ?: request->parameters[1], "/") ||
        has_segment(json_get_string(operation, "path"), ".")) {
        refuse(request, INVALID_REQUEST, "name the file or folder to remove, with no \".\" in it");
        return;
    }
    json_object_set_new(operation, "recursive", json_boolean(recursive));
    transfer_begin(request, "file.delete", json_incref(operation), download_from_agent);
}
