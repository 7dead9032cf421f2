#include "core/sandbox/kvm/base_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"

struct seal {
    char magic[12];
    uint32_t version;
    struct digest inputs, signature;
};

static const struct seal blank_seal = {.magic = "mayfly seal", .version = SEAL_FORMAT_VERSION};
static struct digest key;

int snapshots_load_key(const char *path, struct failure *failure) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read_all_at(fd, &key, sizeof key, 0) == 0)
        return 0;
    /* A lost key costs only the rebuilding of what it sealed. */
    random_bytes(&key, sizeof key);
    int result = replace_file(path, &key, sizeof key, 0600);
    return result < 0 ? fail_because(failure, result, "cannot write %s", path) : 0;
}

char *snapshot_path(const char *folder, enum snapshot_file file) {
    static const char *const names[] = {"state", "memory", "disk"};
    return format_string("%s/%s", folder, names[file]);
}

/* Reading the files here also charges their pages to the daemon's cgroup, not to a session's. */
static int open_and_sign(const char *folder, struct seal *seal, struct snapshot *snapshot) {
    struct hasher hasher;
    hasher_begin(&hasher, &key);
    hasher_add(&hasher, seal, offsetof(struct seal, signature));

    int result = 0;
    for (int i = 0; i < SNAPSHOT_FILE_COUNT; i++) {
        AUTO_FREE char *path = snapshot_path(folder, i);
        struct stat status = {0};
        snapshot->fds[i] = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        if (snapshot->fds[i] < 0 || fstat(snapshot->fds[i], &status) < 0)
            result = errno == ENOENT ? -EBADMSG : -errno;
        snapshot->modified[i] = status.st_mtim;
        if (result == 0)
            result = hasher_add_file(&hasher, snapshot->fds[i]);
    }
    seal->signature = hasher_end(&hasher);
    snapshot->origin = format_digest(seal->signature);
    return result;
}

static int hand_out(struct snapshot *snapshot, int result, struct snapshot *ret_snapshot) {
    if (result < 0)
        snapshot_close(snapshot);
    else
        *ret_snapshot = *snapshot;
    return result;
}

int snapshot_seal(const char *folder, const struct digest *inputs, struct snapshot *ret_snapshot) {
    AUTO_FREE char *path = format_string("%s/seal", folder);
    struct seal seal = blank_seal;
    seal.inputs = *inputs;
    struct snapshot snapshot;
    int result = open_and_sign(folder, &seal, &snapshot);
    return hand_out(&snapshot, result ?: replace_file(path, &seal, sizeof seal, 0600),
                    ret_snapshot);
}

int snapshot_open(const char *folder, const struct digest *inputs, struct snapshot *ret_snapshot) {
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
    struct snapshot snapshot;
    int result = open_and_sign(folder, &actual, &snapshot);
    if (result == 0 && !digest_equal(&actual.signature, &stored.signature))
        result = -EBADMSG;
    return hand_out(&snapshot, result, ret_snapshot);
}

bool snapshot_is_unchanged(const struct snapshot *snapshot) {
    for (int i = 0; i < SNAPSHOT_FILE_COUNT; i++) {
        struct stat status;
        if (fstat(snapshot->fds[i], &status) < 0 ||
            status.st_mtim.tv_sec != snapshot->modified[i].tv_sec ||
            status.st_mtim.tv_nsec != snapshot->modified[i].tv_nsec)
            return false;
    }
    return true;
}

struct snapshot snapshot_duplicate(const struct snapshot *snapshot) {
    struct snapshot copy = *snapshot;
    for (int i = 0; i < SNAPSHOT_FILE_COUNT; i++)
        copy.fds[i] = fcntl(snapshot->fds[i], F_DUPFD_CLOEXEC, 0);
    return copy;
}

void snapshot_close(struct snapshot *snapshot) {
    for (int i = 0; i < SNAPSHOT_FILE_COUNT; i++)
        close_fd(&snapshot->fds[i]);
}
