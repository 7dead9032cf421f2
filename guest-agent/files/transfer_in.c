/* What arrives is built under a hidden name on the same file system, and takes its place, with any
 * missing parents, only once it is whole. */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "guest-agent/files/archives.h"
#include "guest-agent/files/channel.h"
#include "guest-agent/files/entry.h"
#include "guest-agent/files/gunzip.h"
#include "guest-agent/files/transfers.h"
#include "guest-agent/freezing.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"

#define DRAFT_NAME DRAFT_PREFIX "XXXXXX"
#define LINKS_MAX 40

static char *parent_of(const char *path) {
    AUTO_FREE char *copy = copy_string(path);
    return copy_string(dirname(copy));
}

/* A template for a draft in `folder`, or in the nearest folder above it that exists. */
static char *draft_near(const char *folder) {
    AUTO_FREE char *copy = copy_string(folder);
    char *nearest = copy;
    while (access(nearest, F_OK) < 0 && errno == ENOENT)
        nearest = dirname(nearest);
    return format_string("%s/" DRAFT_NAME, nearest);
}

/* The files that name the machine have others mounted over them, which must go first. */
static int move_over(const char *from, const char *to) {
    if (rename(from, to) == 0)
        return 0;
    return errno != EBUSY || umount2(to, MNT_DETACH) < 0 || rename(from, to) < 0 ? -errno : 0;
}

static int put_in_place(const char *draft, const char *path) {
    freezing_hold_off();
    return make_parents(path) ?: move_over(draft, path);
}

static int inflate_into(int fd) {
    const void *data;
    ssize_t size = 0;
    int result = 0;
    while (result == 0 && (size = gunzip_next(channel_receive, &data)) > 0)
        result = write_all(fd, data, size);
    return result ?: (int)size;
}

static int fill_file(int fd, const json_t *request, const struct stat *old) {
    /* A file that cannot fit is refused before it is sent. */
    off_t size = json_get_integer(request, "size");
    if (size > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) < 0 && errno != EOPNOTSUPP)
        return -errno;

    int result = channel_reply(json_object());
    if (result == 0)
        result = json_get_bool(request, "gzip") ? inflate_into(fd) : channel_receive_into(fd);
    if (result < 0)
        return result;

    /* A file keeps its owner when root replaces it, and its mode unless one is given. */
    if (old && geteuid() == 0 && fchown(fd, old->st_uid, old->st_gid) < 0)
        return -errno;
    mode_t mode = old ? old->st_mode & ACCESSPERMS : 0644;
    if (json_object_get(request, "mode"))
        mode = json_get_integer(request, "mode");
    return fchmod(fd, mode) < 0 ? -errno : 0;
}

static int receive_file(const char *path, const json_t *request, struct failure *failure) {
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return fail(failure, -EINVAL, "%.400s is %s", path,
                    S_ISDIR(old.st_mode) ? "a folder; name a file in it" : "not a regular file");
    if (exists ? access(path, W_OK) < 0 : errno != ENOENT)
        return fail_errno(failure, "cannot write %s", path);

    AUTO_FREE char *parent = parent_of(path);
    AUTO_FREE char *draft = draft_near(parent);
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return fail_errno(failure, "cannot write %s", path);

    int labelling = entry_set_metadata(fd, json_object_get(request, "metadata"));
    int result = labelling ?: fill_file(fd, request, exists ? &old : NULL) ?: put_in_place(draft, path);
    if (result == 0)
        return 0;
    unlink(draft);
    if (labelling == -EOPNOTSUPP)
        return fail(failure, -ENOSYS, "the file system of %.400s keeps no metadata", path);
    if (result == -EBADMSG)
        return fail(failure, -EINVAL, "the body is not whole gzip");
    return fail_because(failure, result, "cannot write %s", path);
}

enum merge_pass {
    MERGE_CHECK,
    MERGE_MOVE,
};

static int merge(const char *from, const char *to, enum merge_pass pass, struct failure *failure);

/* Moves all that is in `from` into `to`, joining folders and replacing files. A link to a folder
 * counts as that folder, as /bin must. PATH_MAX bounds the depth. */
// NOLINTNEXTLINE(misc-no-recursion)
static int merge_entries(const char *from, const char *to, enum merge_pass pass,
                         struct failure *failure) {
    struct dirent **entries;
    int count = scandir(from, &entries, NULL, NULL);
    if (count < 0 || access(to, W_OK | X_OK) < 0)
        return fail_errno(failure, "cannot unpack into %s", to);

    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (equal(name, ".") || equal(name, ".."))
            continue;
        AUTO_FREE char *source = format_string("%s/%s", from, name);
        AUTO_FREE char *target = format_string("%s/%s", to, name);
        struct stat new, old;
        bool is_folder = lstat(source, &new) == 0 && S_ISDIR(new.st_mode);
        bool exists = (is_folder && stat(target, &old) == 0) || lstat(target, &old) == 0;
        if (exists && is_folder != S_ISDIR(old.st_mode))
            return fail(failure, -EINVAL, "%.400s is in the way of the archive's %s", target,
                        is_folder ? "folder" : "file");
        if (exists && is_folder && old.st_dev != new.st_dev)
            return fail(failure, -EXDEV, "%.400s is another file system; unpack into it apart",
                        target);

        if (exists && is_folder) {
            if (merge(source, target, pass, failure) < 0)
                return failure->error;
        } else if (pass == MERGE_MOVE) {
            /* Moving a folder writes to it, to change its "..". */
            if ((is_folder && chmod(source, S_IRWXU) < 0) || move_over(source, target) < 0 ||
                (is_folder && chmod(target, new.st_mode &ALLPERMS) < 0))
                return fail_errno(failure, "cannot write %s", target);
        }
    }
    return 0;
}

/* An archive may hold a read-only folder, and so may have left one. */
// NOLINTNEXTLINE(misc-no-recursion)
static int merge(const char *from, const char *to, enum merge_pass pass, struct failure *failure) {
    struct stat old;
    chmod(from, S_IRWXU);
    bool is_opened =
        access(to, W_OK | X_OK) < 0 && stat(to, &old) == 0 && chmod(to, old.st_mode | S_IRWXU) == 0;
    int result = merge_entries(from, to, pass, failure);
    if (is_opened)
        chmod(to, old.st_mode & ALLPERMS);
    return result;
}

static int unpack_and_place(const char *draft, const char *path, bool exists,
                            struct failure *failure) {
    if (chdir(draft) < 0 || chmod(".", 0755) < 0 || channel_reply(json_object()) < 0)
        return fail_errno(failure, "cannot unpack into %s", path);
    if (archive_unpack_here(failure) < 0)
        return failure->error;
    freezing_hold_off();
    if (exists)
        return merge(draft, path, MERGE_CHECK, failure) ?: merge(draft, path, MERGE_MOVE, failure);
    int result = put_in_place(draft, path);
    return result < 0 ? fail_because(failure, result, "cannot make %s", path) : 0;
}

static int receive_archive(const char *path, struct failure *failure) {
    AUTO_FREE char *draft = draft_near(path);
    bool exists = access(path, F_OK) == 0;
    if (!mkdtemp(draft))
        return fail_errno(failure, "cannot unpack into %s", path);
    int result = unpack_and_place(draft, path, exists, failure);
    remove_tree(draft);
    return result;
}

/* Writing to a link changes what it points to, as it does in a shell, even if that is yet to be
 * made. A loop of links is left for the next call on the path to find. */
static char *follow_links(const char *given) {
    char *path = copy_string(given), target[PATH_MAX];
    ssize_t size;
    for (int i = 0; i < LINKS_MAX && (size = readlink(path, target, sizeof target)) > 0; i++) {
        AUTO_FREE char *parent = parent_of(path);
        free(path);
        path = format_string("%s/%.*s", *target == '/' ? "" : parent, (int)size, target);
    }
    return path;
}

int transfer_in(const char *given, const json_t *request, struct failure *failure) {
    AUTO_FREE char *path = follow_links(given);
    int result = json_get_bool(request, "extract") ? receive_archive(path, failure)
                                                   : receive_file(path, request, failure);
    if (result < 0)
        return result;
    return json_get_bool(request, "describes") ? transfer_entry(given, request, failure)
                                               : channel_reply(json_object());
}
