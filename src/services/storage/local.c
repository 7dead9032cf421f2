#include "services/storage/local.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/disk_reserve.h"
#include "lib/io.h"
#include "lib/text.h"
#include "mayfly/state_folder.h"
#include "services/storage/chunk_store.h"

static const char *root;
static char *drafts;

static char *path_of(const char *name) {
    return format_string("%s/%s", root, name);
}

static int fail_on(struct failure *failure, int error, const char *verb, const char *name) {
    fail_because(failure, error, "cannot %s %s in the store", verb, name);
    bool is_plain = error == -ENOENT || error == -EEXIST || error == -EFBIG;
    return failure->error = error == -ENOSPC || error == -EDQUOT ? -ENOSPC
                            : is_plain                           ? error
                                                                 : -EHOSTUNREACH;
}

static int get(const char *name, size_t most, struct buffer *data, struct failure *failure) {
    AUTO_FREE char *path = path_of(name);
    int result = read_file(path, most, data);
    return result < 0 ? fail_on(failure, result, "read", name) : 0;
}

static int64_t measure(const char *name, struct failure *failure) {
    AUTO_FREE char *path = path_of(name);
    struct stat status;
    return stat(path, &status) < 0 ? fail_on(failure, -errno, "find", name) : status.st_size;
}

static int sync_folder(const char *path) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (fd < 0 || fsync(fd) < 0) && errno != ENOENT ? -errno : 0;
}

static int sync_parent(const char *path) {
    AUTO_FREE char *copy = copy_string(path);
    return sync_folder(dirname(copy));
}

static int make_folders(const char *path) {
    AUTO_FREE char *above = copy_string(path);
    int result = make_parents(path);
    for (char *slash; result == 0 && (slash = strrchr(above + strlen(root) + 1, '/'));) {
        *slash = '\0';
        result = sync_parent(above);
    }
    return result;
}

static int give_name(const char *draft, const char *path, enum put_mode mode) {
    return (mode == PUT_NEW ? link : rename)(draft, path) < 0 ? -errno : 0;
}

/* Its bytes are on the disk before it has a name, or a later snapshot would rely on a torn one. */
static int put(const char *name, const struct buffer *data, enum put_mode mode,
               struct failure *failure) {
    AUTO_FREE char *path = path_of(name), *draft = format_string("%s/XXXXXX", drafts);
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
    int result = fd < 0 ? -errno : write_all(fd, data->data, data->size);
    if (result == 0 && data->size > 0 && mode == PUT_BULK && !*store_location.dir)
        result = disk_check_room(fd);
    if (result == 0 && data->size > 0 && fdatasync(fd) < 0)
        result = -errno;
    if (result == 0 && (result = give_name(draft, path, mode)) == -ENOENT)
        result = make_folders(path) ?: give_name(draft, path, mode);
    if (fd >= 0 && (result < 0 || mode == PUT_NEW))
        unlink(draft);
    if (result == 0 && mode != PUT_BULK)
        result = sync_parent(path);
    return result < 0 ? fail_on(failure, result == -ENOENT ? -EIO : result, "write", name) : 0;
}

/* mayfly/state_folder.h says how a backup holds it off. */
static int remove_object(const char *name, struct failure *failure) {
    AUTO_FREE char *path = path_of(name), *above = copy_string(name);
    const char *folder = basename(dirname(above));
    bool is_chunk = equal(folder, CHUNKS_FOLDER);
    AUTO_FREE char *guard = path_of(is_chunk ? "" : DRAFTS_FOLDER);
    AUTO_CLOSE int lock = equal(folder, MARKS_FOLDER) ? -1 : open(guard, O_RDONLY | O_CLOEXEC);
    if (flock(lock, LOCK_SH | (is_chunk ? LOCK_NB : 0)) < 0 && errno == EWOULDBLOCK)
        return fail(failure, -EHOSTUNREACH, "a backup is under way");
    return unlink(path) < 0 && errno != ENOENT ? fail_on(failure, -errno, "remove", name) : 0;
}

static int list(const char *folder, object_visitor *visit, void *userdata,
                struct failure *failure) {
    AUTO_FREE char *path = path_of(folder);
    AUTO_CLOSEDIR DIR *directory = opendir(path);
    if (!directory)
        return errno == ENOENT ? 0 : fail_on(failure, -errno, "list", folder);
    for (const struct dirent *entry; errno = 0, (entry = readdir(directory));) {
        struct stat status;
        if (fstatat(dirfd(directory), entry->d_name, &status, 0) < 0) {
            if (errno != ENOENT)
                break;
        } else if (S_ISREG(status.st_mode)) {
            visit(userdata, entry->d_name, status.st_size);
        }
    }
    return errno ? fail_on(failure, -errno, "list", folder) : 0;
}

static int flush(const char *folder, struct failure *failure) {
    AUTO_FREE char *path = path_of(folder);
    int result = sync_folder(path);
    return result < 0 ? fail_on(failure, result, "write", folder) : 0;
}

const struct object_store *local_start(const char *user, struct failure *failure) {
    static const struct object_store store = {get,  measure, put,         remove_object,
                                              list, flush,   .threads = 4};
    root = *store_location.dir ? store_location.dir : STORE_DIR;
    drafts = format_string("%s/" DRAFTS_FOLDER "/%s", root, user);
    remove_tree(drafts);
    int result = make_parents(drafts) ?: mkdir(drafts, 0700) < 0 ? -errno : 0;
    sync_parent(root);
    if (result < 0)
        fail_because(failure, result, "[snapshots] dir: the daemon's user cannot write to %s",
                     root);
    return result < 0 ? NULL : &store;
}
