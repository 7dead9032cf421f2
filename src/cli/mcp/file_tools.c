/* The tools about files. A model may be steered by what it has read, so on this machine it reaches
 * nothing outside the shared folder, and replaces nothing there. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "cli/mcp/tools.h"
#include "cli/table.h"
#include "cli/transfer.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "lib/utf8.h"

#define DOWNLOAD_BYTES_MAX (10 * GIB)
#define LISTED_MAX 500
/* For what is said around a part of a file. */
#define NOTES_BYTES 300

static const char *argument(const struct tool_call *call, const char *name) {
    return json_get_string(call->arguments, name);
}

int tool_write_file(struct tool_call *call, struct failure *failure) {
    const json_t *content = json_object_get(call->arguments, "content");
    AUTO_BUFFER struct buffer bytes = {0};
    if (strcasecmp(argument(call, "encoding") ?: "", "base64") != 0)
        buffer_append(&bytes, json_string_value(content), json_string_length(content));
    else if (!append_unbase64(&bytes, json_string_value(content)))
        return fail(failure, -EINVAL, "\"content\" is not base64 on one line");
    AUTO_FREE char *route = file_path_of(call->session_id, argument(call, "path"));
    if (client_call(&call->client,
                    &(struct api_call){"PUT", route, .data = bytes.data ?: "", .size = bytes.size},
                    NULL, failure) < 0)
        return failure->error;
    answer_say(&call->answer, "Wrote %zu bytes.", bytes.size);
    return 0;
}

static void keep(void *bytes, const char *data, size_t size) {
    buffer_append(bytes, data, size);
}

/* A file in /proc ignores a range, and a hostile one need not end. */
static bool has_room(void *bytes) {
    return ((struct buffer *)bytes)->size <= ANSWER_IMAGE_BYTES_MAX;
}

static void add_part(struct answer *answer, const struct buffer *bytes, uint64_t offset) {
    size_t start = offset ? utf8_leftover(bytes->data, bytes->size) : 0;
    size_t end = MIN(bytes->size, answer->text_max - NOTES_BYTES);
    end -= end < bytes->size ? utf8_unfinished(bytes->data, end) : 0;
    if (memchr(bytes->data, '\0', end)) {
        answer_say(answer, "[it is not text; use run_code or run_command to look into it]");
        return;
    }
    answer_add(answer, bytes->data + start, end - start);
    if (end < bytes->size)
        answer_say(answer, "[there is more; read on with offset %lu]", offset + end);
}

int tool_read_file(struct tool_call *call, struct failure *failure) {
    uint64_t offset = (uint64_t)MIN(json_get_number(call->arguments, "offset", 0), 1e18);
    AUTO_FREE char *route = file_path_of(call->session_id, argument(call, "path"));
    AUTO_FREE char *range =
        format_string("Range: bytes=%lu-%lu", offset, offset + ANSWER_IMAGE_BYTES_MAX);
    AUTO_BUFFER struct buffer bytes = {0};
    int result = client_call(&call->client,
                             &(struct api_call){"GET", route, range, .receive = keep,
                                                .goes_on = has_room, .userdata = &bytes},
                             NULL, failure);
    if (result < 0 && result != -ECANCELED && (call->client.status != 416 || offset > 0))
        return result;
    if (equal(client_header(&call->client, "Content-Type"), "application/json"))
        return fail(failure, -EISDIR, "it is a folder; use list_files");
    if (call->client.status == 200)
        buffer_consume(&bytes, MIN(offset, bytes.size));
    if (bytes.size > 0 && (offset > 0 || !answer_add_image(&call->answer, bytes.data, bytes.size)))
        add_part(&call->answer, &bytes, offset);
    return 0;
}

int tool_list_files(struct tool_call *call, struct failure *failure) {
    AUTO_FREE char *folder = format_string("%s/.", argument(call, "path") ?: ".");
    AUTO_FREE char *start = file_path_of(call->session_id, equal(folder, "/.") ? "." : folder);
    AUTO_FREE char *route = format_string("%s&limit=%d", start, LISTED_MAX);
    AUTO_JSON json_t *page = NULL;
    if (client_call(&call->client, &(struct api_call){"GET", route}, &page, failure) < 0)
        return failure->error;
    const json_t *items = json_object_get(page, "items");
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        const char *type = json_get_string(item, "type") ?: "";
        answer_say(&call->answer, "%s\t%s", json_get_string(item, "name") ?: "",
                   equal(type, "file") ? format_size(json_get_integer(item, "size")).text : type);
    }
    if (json_get_string(page, "next"))
        answer_say(&call->answer, "[there are more than %d; use run_command to search them]",
                   LISTED_MAX);
    return 0;
}

static const char *last_name(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* A path from the root is taken from the shared folder on, by either of that folder's names. */
static const char *within_folder(const struct tool_call *call, const char *path) {
    for (size_t i = 0; i < ARRAY_SIZE(call->folder_names); i++) {
        const char *rest = after_prefix(path, call->folder_names[i]);
        if (*path == '/' && rest && *rest == '/')
            return rest + strspn(rest, "/");
    }
    return path;
}

static int open_within(const struct tool_call *call, const char *path, int flags,
                       struct failure *failure) {
    struct open_how how = {flags | O_CLOEXEC, .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
    int fd = (int)syscall(SYS_openat2, call->folder, path, &how, sizeof how);
    if (fd < 0 && errno == EXDEV)
        return fail(failure, -EXDEV, "%.300s is outside the shared folder", path);
    return fd < 0 ? fail_errno(failure, "cannot open %.300s", path) : fd;
}

int tool_upload_file(struct tool_call *call, struct failure *failure) {
    const char *local = within_folder(call, argument(call, "local_path")),
               *path = argument(call, "path") ?: last_name(local);
    AUTO_CLOSE int fd = open_within(call, local, O_RDONLY | O_NONBLOCK | O_NOCTTY, failure);
    struct stat status;
    if (fd < 0)
        return failure->error;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(failure, -EINVAL, "%.300s is not a file", local);
    AUTO_FREE char *route = file_path_of(call->session_id, path);
    struct file_transfer transfer = {fd};
    if (transfer_up(&call->client, route, &transfer, failure) < 0)
        return failure->error;
    answer_say(&call->answer, "Copied %lu bytes to %s.", transfer.moved, path);
    return 0;
}

int tool_download_file(struct tool_call *call, struct failure *failure) {
    const char *path = argument(call, "path"),
               *local = within_folder(call, argument(call, "local_path") ?: last_name(path));
    const char *name = last_name(local);
    /* Hidden files, such as those in .git, are how a folder tells programs what to run. */
    const char *plain = after_prefix(local, "./") ?: local;
    if (*name == '\0' || *plain == '.' || strstr(plain, "/."))
        return fail(failure, -EINVAL,
                    "\"local_path\" must name a file, with no part that begins with a dot");
    AUTO_FREE char *above = format_string("%.*s.", (int)(name - local), local);
    AUTO_CLOSE int folder = open_within(call, above, O_PATH | O_DIRECTORY, failure);
    if (folder < 0)
        return failure->error;
    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    if (fd < 0)
        return fail_errno(failure, "cannot make %.300s", local);
    AUTO_FREE char *route = file_path_of(call->session_id, path);
    struct file_transfer transfer = {fd, .most = DOWNLOAD_BYTES_MAX};
    int result = transfer_down(&call->client, route, NULL, &transfer, failure);
    if (result == 0 && equal(client_header(&call->client, "Content-Type"), "application/json"))
        result = fail(failure, -EISDIR, "it is a folder; pack it with run_command first");
    if (result < 0)
        unlinkat(folder, name, 0);
    else
        answer_say(&call->answer, "Copied %lu bytes to %s.", transfer.moved, local);
    return result;
}
