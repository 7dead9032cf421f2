#include "core/sandbox/kvm/base_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/random.h"

struct seal {
    char magic[12];
    uint32_t version;
    struct digest inputs, signature;
};

static const struct seal blank_seal = {.magic = "mayfly seal", .version = SEAL_FORMAT_VERSION};
static struct digest key;

int base_files_load_key(const char *path, struct failure *failure) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read_all_at(fd, &key, sizeof key, 0) == 0)
        return 0;
    /* A lost key costs only the rebuilding of what it sealed. */
    random_bytes(&key, sizeof key);
    int result = replace_file(path, &key, sizeof key, 0600);
    return result < 0 ? fail_because(failure, result, "cannot write %s", path) : 0;
}

char *base_file_path(const char *folder, enum base_file file) {
    static const char *const names[] = {"state", "memory", "disk"};
    return format_string("%s/%s", folder, names[file]);
}

/* Reading the files here also charges their pages to the daemon's cgroup, not to a session's. */
static int open_and_sign(const char *folder, struct seal *seal, struct base_files *base_files) {
    struct hasher hasher;
    hasher_begin(&hasher, &key);
    hasher_add(&hasher, seal, offsetof(struct seal, signature));

    int result = 0;
    for (int i = 0; i < BASE_FILE_COUNT; i++) {
        AUTO_FREE char *path = base_file_path(folder, i);
        struct stat status = {0};
        base_files->fds[i] = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        if (base_files->fds[i] < 0 || fstat(base_files->fds[i], &status) < 0)
            result = errno == ENOENT ? -EBADMSG : -errno;
        base_files->modified[i] = status.st_mtim;
        if (result == 0)
            result = hasher_add_file(&hasher, base_files->fds[i]);
    }
    seal->signature = hasher_end(&hasher);
    base_files->base_id = format_digest(seal->signature);
    return result;
}

static int hand_out(struct base_files *base_files, int result, struct base_files *ret_files) {
    if (result < 0)
        base_files_close(base_files);
    else
        *ret_files = *base_files;
    return result;
}

int base_files_seal(const char *folder, const struct digest *inputs, struct base_files *ret_files) {
    AUTO_FREE char *path = format_string("%s/seal", folder);
    struct seal seal = blank_seal;
    seal.inputs = *inputs;
    struct base_files base_files;
    int result = open_and_sign(folder, &seal, &base_files);
    return hand_out(&base_files, result ?: replace_file(path, &seal, sizeof seal, 0600), ret_files);
}

int base_files_open(const char *folder, const struct digest *inputs, struct base_files *ret_files) {
    AUTO_FREE char *path = format_string("%s/seal", folder);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    struct seal stored;
    if (read_all_at(fd, &stored, sizeof stored, 0) < 0 ||
        memcmp(stored.magic, blank_seal.magic, sizeof stored.magic) != 0)
        return -EBADMSG;
    if (stored.version != SEAL_FORMAT_VERSION || !digest_equal(&stored.inputs, inputs))
        return -ESTALE;

    struct seal actual = stored;
    struct base_files base_files;
    int result = open_and_sign(folder, &actual, &base_files);
    if (result == 0 && !digest_equal(&actual.signature, &stored.signature))
        result = -EBADMSG;
    return hand_out(&base_files, result, ret_files);
}

bool base_files_are_unchanged(const struct base_files *base_files) {
    for (int i = 0; i < BASE_FILE_COUNT; i++) {
        struct stat status;
        if (fstat(base_files->fds[i], &status) < 0 ||
            status.st_mtim.tv_sec != base_files->modified[i].tv_sec ||
            status.st_mtim.tv_nsec != base_files->modified[i].tv_nsec)
            return false;
    }
    return true;
}

struct base_files base_files_duplicate(const struct base_files *base_files) {
    struct base_files copy = *base_files;
    for (int i = 0; i < BASE_FILE_COUNT; i++)
        copy.fds[i] = fcntl(base_files->fds[i], F_DUPFD_CLOEXEC, 0);
    return copy;
}

void base_files_close(struct base_files *base_files) {
    for (int i = 0; i < BASE_FILE_COUNT; i++)
        close_fd(&base_files->fds[i]);
}

int base_file_create(const char *folder, enum base_file file, uint64_t size) {
    AUTO_FREE char *path = base_file_path(folder, file);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 || ftruncate(fd, (off_t)size) < 0 ? -errno : take_fd(&fd);
}
