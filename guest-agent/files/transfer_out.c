#include <fcntl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "guest-agent/files/archives.h"
#include "guest-agent/files/channel.h"
#include "guest-agent/files/names.h"
#include "guest-agent/files/transfers.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* A page ends early once it is this long, so that it always fits a frame. */
#define PAGE_BYTES_MAX (AGENT_REPLY_MAX - 4 * KIB)

static int send_bytes(int fd, uint64_t count, const char *path, struct failure *failure) {
    static char piece[AGENT_DATA_MAX];
    while (count > 0) {
        ssize_t size = read(fd, piece, MIN(count, sizeof piece));
        if (size < 0)
            return fail_errno(failure, "cannot read %s", path);
        if (size == 0)
            break;
        int result = channel_send(piece, size);
        if (result < 0)
            return result;
        count -= size;
    }
    return channel_end();
}

/* In /proc and /sys, which have no blocks, a file's size says nothing of its length. */
static bool size_is_known(int fd) {
    struct statfs filesystem;
    return fstatfs(fd, &filesystem) == 0 && filesystem.f_blocks > 0;
}

/* A negative "start" counts from the end. A range past the end has a length of zero. */
static int send_file(int fd, const struct stat *status, const char *path, const json_t *request,
                     struct failure *failure) {
    int64_t size = status->st_size;
    if (!size_is_known(fd)) {
        int result = channel_reply(json_pack("{s:s}", "type", "stream"));
        return result < 0 ? result : send_bytes(fd, UINT64_MAX, path, failure);
    }

    int64_t start = json_get_integer(request, "start"), end = size;
    start = start < 0 ? MAX(size + start, 0) : MIN(start, size);
    if (json_object_get(request, "end"))
        end = MIN(json_get_integer(request, "end"), size);
    if (lseek(fd, start, SEEK_SET) < 0)
        return fail_errno(failure, "cannot seek in %s", path);

    int result = channel_reply(json_pack("{s:s, s:i, s:I, s:I, s:I}", "type", "file", "mode",
                                         status->st_mode, "size", size, "start", start, "length",
                                         end - start));
    return result < 0 ? result : send_bytes(fd, end - start, path, failure);
}

static int by_bytes(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* Names are bytes, so the cursor is the last one in hexadecimal. The process is about to exit, and
 * frees nothing. */
static int send_listing(int folder, const char *path, const json_t *request,
                        struct failure *failure) {
    char after[NAME_MAX + 1] = {0}, cursor[2 * NAME_MAX + 1] = {0};
    const char *given = json_get_string(request, "cursor") ?: "";
    if (strlen(given) >= sizeof cursor || !parse_hex(given, after, strlen(given) / 2))
        return fail(failure, -EINVAL, "\"cursor\" is not one that this list gave");

    struct dirent **entries;
    int count = scandirat(folder, ".", &entries, NULL, by_bytes);
    if (count < 0)
        return fail_errno(failure, "cannot list %s", path);

    json_t *items = json_array();
    size_t limit = json_get_integer(request, "limit"), bytes = 0;
    int next = 0;
    for (; next < count && json_array_size(items) < limit && bytes < PAGE_BYTES_MAX; next++) {
        const char *name = entries[next]->d_name;
        struct stat status;
        if (strcmp(name, after) <= 0 || equal(name, ".") || equal(name, "..") ||
            fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        json_t *item = json_pack("[o, i, I, I]", name_to_text(name), status.st_mode,
                                 (json_int_t)status.st_size, (json_int_t)status.st_mtime);
        bytes += json_dumpb(item, NULL, 0, JSON_COMPACT) + 1;
        json_array_append_new(items, item);
        format_hex(cursor, name, strlen(name));
    }
    return channel_reply(json_pack("{s:s, s:o, s:s*}", "type", "listing", "items", items, "next",
                                   next < count ? cursor : NULL));
}

int transfer_out(const char *path, const json_t *request, struct failure *failure) {
    /* O_NONBLOCK: opening a named pipe must not wait for its writer. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_because(failure, errno == ENOTDIR ? -ENOENT : -errno, "cannot open %s", path);

    if (S_ISREG(status.st_mode))
        return send_file(fd, &status, path, request, failure);
    if (!S_ISDIR(status.st_mode))
        return fail(failure, -EINVAL, "%.400s is neither a file nor a folder", path);
    if (json_get_bool(request, "needs_file"))
        return fail(failure, -EISDIR, "%.400s is a folder", path);
    if (!json_get_bool(request, "tar"))
        return send_listing(fd, path, request, failure);
    if (fchdir(fd) < 0)
        return fail_errno(failure, "cannot enter %s", path);
    int result = channel_reply(json_pack("{s:s}", "type", "tar"));
    return result < 0 ? result : archive_pack_here(failure);
}
