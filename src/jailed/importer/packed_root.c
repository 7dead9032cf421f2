#include "jailed/importer/packed_root.h"

#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "jailed/importer/trees.h"
#include "lib/io.h"
#include "lib/program.h"
#include "mayfly/importer_protocol.h"

#define TO_TAR "/usr/bin/sqfs2tar"
#define FROM_EROFS "/usr/bin/fsck.erofs", "--preserve-perms", ("--extract=" ROOT)
#define OPEN_FOLDERS_MAX 64
/* How much larger than its tree an EROFS may be, or what is unpacked from it. */
#define GROWTH_PART 4
#define GROWTH_BYTES (64 * MIB)

static double apparent_bytes, stored_bytes;
/* Each is its mode, and then its path. */
static struct buffer set_id_files;

/* By way of a tar, so that what it unpacks to is counted. */
int64_t unpack_squashfs(const char *path, bool is_public, uint64_t most, struct failure *failure) {
    int ends[2], status = -1;
    pid_t child = pipe2(ends, O_CLOEXEC) < 0
                      ? -errno
                      : program_start((const char *[]){TO_TAR, "-X", "-s", path, NULL}, ends[1],
                                      STDOUT_FILENO);
    if (child < 0)
        return fail(failure, -ENOSYS, "this host cannot run " TO_TAR ". Install squashfs-tools-ng");
    close(ends[1]);
    int64_t bytes = unpack_tar(NULL, ends[0], is_public, most, failure);
    close(ends[0]);
    waitpid(child, &status, 0);
    return status != 0 && bytes != -EFBIG ? fail(failure, -EINVAL, "the SquashFS file is damaged")
                                          : bytes;
}

static int note_set_id(const char *path, const struct stat *status, int type, struct FTW *place) {
    if (S_ISREG(status->st_mode) && status->st_mode & (S_ISUID | S_ISGID)) {
        buffer_append(&set_id_files, &status->st_mode, sizeof status->st_mode);
        buffer_append(&set_id_files, path, strlen(path) + 1);
    }
    return 0;
}

/* Debian 12's tool clears set-uid bits as it sets the owners. So a first pass finds those bits. */
int unpack_erofs(const char *path, struct failure *failure) {
    buffer_free(&set_id_files);
    if (RUN_TOOL("erofs-utils", NULL, failure, FROM_EROFS, "--no-preserve-owner", path) < 0)
        return failure->error;
    if (nftw(ROOT, note_set_id, OPEN_FOLDERS_MAX, FTW_PHYS) < 0 || remove_tree(ROOT) < 0)
        return fail(failure, -EIO, "cannot read its files");
    if (RUN_TOOL("erofs-utils", NULL, failure, FROM_EROFS, path) < 0)
        return failure->error;
    for (size_t at = 0; at < set_id_files.size;) {
        mode_t mode;
        const char *name = set_id_files.data + at + sizeof mode;
        memcpy(&mode, set_id_files.data + at, sizeof mode);
        if (chmod(name, mode & ALLPERMS) < 0)
            return fail_errno(failure, "cannot set the mode of %.200s", name);
        at += sizeof mode + strlen(name) + 1;
    }
    return 0;
}

static int count_file(const char *path, const struct stat *status, int type, struct FTW *place) {
    if (type == FTW_F) {
        apparent_bytes += (double)status->st_size;
        stored_bytes += (double)status->st_blocks * S_BLKSIZE / (double)status->st_nlink;
    }
    return 0;
}

/* EROFS's tools write out each hole, and unpack each hard link as a copy. */
static bool suits_erofs(void) {
    apparent_bytes = stored_bytes = 0;
    return nftw(ROOT, count_file, OPEN_FOLDERS_MAX, FTW_PHYS) == 0 &&
           apparent_bytes <= stored_bytes + stored_bytes / GROWTH_PART + GROWTH_BYTES;
}

/* Each file's data is whole pages, which a guest can map. */
static int make_erofs(struct failure *failure) {
    return RUN_TOOL("erofs-utils", NULL, failure, "/usr/bin/mkfs.erofs", "--quiet",
                    "-Enoinline_data", EROFS_ROOT, ROOT);
}

/* LZ4 in small blocks: a guest pays for each block that it unpacks, in time and in memory. */
static int make_squashfs(struct failure *failure) {
    return RUN_TOOL("squashfs-tools", NULL, failure, "/usr/bin/mksquashfs", ROOT, SQUASHFS_ROOT,
                    "-comp", "lz4", "-b", "64K", "-mem", "256M", "-processors", "2", "-noappend",
                    "-quiet", "-no-progress", "-exit-on-error");
}

/* A host that keeps the tree mounts no packed root, and makes one only to send it. */
int64_t pack_root(bool keeps_tree, const char **ret_name, struct failure *failure) {
    struct stat status;
    bool is_erofs = !keeps_tree && suits_erofs();
    const char *name = is_erofs ? EROFS_ROOT : SQUASHFS_ROOT;
    if ((is_erofs ? make_erofs(failure) : make_squashfs(failure)) < 0)
        return failure->error;
    if (!keeps_tree)
        remove_tree(ROOT);
    if (ret_name)
        *ret_name = name;
    return stat(name, &status) < 0 ? fail_errno(failure, "cannot find %s", name) : status.st_size;
}
