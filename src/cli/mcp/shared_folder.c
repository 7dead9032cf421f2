/* upload_file and download_file. A model may be steered by what it has read, so on this machine it
 * reaches nothing outside the shared folder, and replaces nothing there. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "cli/mcp/tools.h"
#include "cli/transfer.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"

#define DOWNLOAD_BYTES_MAX (10 * GIB)

/* Unpacking changes the working folder, which all threads share. */
static pthread_mutex_t unpacking = PTHREAD_MUTEX_INITIALIZER;

/* To free. */
static char *last_name(const char *path) {
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    const char *slash = memrchr(path, '/', end), *start = slash ? slash + 1 : path;
    return format_string("%.*s", (int)(path + end - start), start);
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

/* A path for a library, to a folder that is open already. */
static char *path_to(int folder) {
    return format_string("/proc/self/fd/%d", folder);
}

int tool_upload_file(struct tool_call *call, struct failure *failure) {
    const char *local = within_folder(call, tool_argument(call, "local_path"));
    AUTO_FREE char *name = last_name(local);
    const char *path = tool_argument(call, "path") ?: name;
    AUTO_CLOSE int fd = open_within(call, local, O_RDONLY | O_NONBLOCK | O_NOCTTY, failure);
    struct stat status;
    if (fd < 0)
        return failure->error;
    if (fstat(fd, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return fail(failure, -EINVAL, "%.300s is not a file or a folder", local);

    bool is_folder = S_ISDIR(status.st_mode);
    AUTO_FREE char *start = file_path_of(call->session_id, path), *folder = path_to(fd);
    AUTO_FREE char *route = format_string("%s%s", start, is_folder ? "&extract=true" : "");
    struct packer packer;
    struct file_transfer transfer = {fd, is_folder ? &packer : NULL};
    int result = is_folder ? packer_open(&packer, folder, (struct entry_filter){0}, failure) : 0;
    result = result ?: transfer_up(&call->client, route, &transfer, failure);
    if (is_folder)
        packer_close(&packer);
    if (result == 0 && is_folder)
        answer_say(&call->answer, "Copied the folder to %s.", path);
    else if (result == 0)
        answer_say(&call->answer, "Copied %lu bytes to %s.", transfer.moved, path);
    return result;
}

/* Hidden files, such as those in .git, are how a folder tells programs what to run. */
static bool is_hidden(const char *path) {
    const char *plain = after_prefix(path, "./") ?: path;
    return *plain == '.' || strstr(plain, "/.");
}

/* A link could lead the user's own programs out of the folder. */
static bool is_unsafe(void *count, const char *path, mode_t type) {
    bool is_top = equal(path, ".") || !*path;
    bool is_left_out = !is_top && (is_hidden(path) || !(S_ISREG(type) || S_ISDIR(type)));
    *(size_t *)count += is_left_out;
    return is_left_out;
}

/* The tar has arrived under the name that its folder is to have. */
static int unpack_in_place(struct tool_call *call, int above, const char *name, int tar,
                           struct failure *failure) {
    AUTO_FREE char *parent = path_to(above), *target = format_string("%s/%s", parent, name);
    size_t left_out = 0;
    if (lseek(tar, 0, SEEK_SET) < 0 || unlinkat(above, name, 0) < 0 ||
        mkdirat(above, name, ACCESSPERMS) < 0)
        return fail_errno(failure, "cannot make %.300s", name);
    pthread_mutex_lock(&unpacking);
    int result = folder_unpack(tar, target, (struct entry_filter){is_unsafe, &left_out}, failure);
    pthread_mutex_unlock(&unpacking);
    if (result < 0)
        remove_tree(target);
    else if (left_out > 0)
        answer_say(&call->answer, "[%zu links and hidden files are left out]", left_out);
    return result;
}

int tool_download_file(struct tool_call *call, struct failure *failure) {
    const char *path = tool_argument(call, "path");
    AUTO_FREE char *usual = last_name(path);
    const char *local = within_folder(call, tool_argument(call, "local_path") ?: usual),
               *name = strrchr(local, '/') ? strrchr(local, '/') + 1 : local;
    if (*name == '\0' || is_hidden(local))
        return fail(failure, -EINVAL,
                    "\"local_path\" must end in a new name, with no part that begins with a dot");
    AUTO_FREE char *above = format_string("%.*s.", (int)(name - local), local);
    AUTO_CLOSE int folder = open_within(call, above, O_PATH | O_DIRECTORY, failure);
    if (folder < 0)
        return failure->error;
    AUTO_CLOSE int fd = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    if (fd < 0)
        return fail_errno(failure, "cannot make %.300s", local);
    AUTO_FREE char *route = file_path_of(call->session_id, path);
    struct file_transfer transfer = {fd, .most = DOWNLOAD_BYTES_MAX};
    if (transfer_down(&call->client, route, "Accept: application/x-tar", &transfer, failure) < 0) {
        unlinkat(folder, name, 0);
        return failure->error;
    }
    if (!equal(client_header(&call->client, "Content-Type"), "application/x-tar"))
        answer_say(&call->answer, "Copied %lu bytes to %s.", transfer.moved, local);
    else if (unpack_in_place(call, folder, name, fd, failure) == 0)
        answer_say(&call->answer, "Copied the folder to %s.", local);
    else
        return failure->error;
    return 0;
}
