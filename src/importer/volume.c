#include "importer/volume.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/program.h"
#include "base/text.h"
#include "importer/trees.h"
#include "mayfly/vmm_protocol.h"

#define GIVEN "given.squashfs"
#define TO_TAR "/usr/bin/sqfs2tar"
/* All that a guest's kernel can read. */
#define COMPRESSION_LZ4 5
#define COMPRESSION_ZSTD 6

struct superblock {
    char magic[4];
    uint32_t inodes, time, block_size, fragments;
    uint16_t compression, block_log, flags, ids, major, minor;
    uint64_t root_inode, bytes_used;
};

/* By way of a tar, so that what it unpacks to is counted. */
static int64_t unpack_squashfs(uint64_t most, struct failure *failure) {
    int ends[2], status = -1;
    pid_t child = pipe2(ends, O_CLOEXEC) < 0
                      ? -errno
                      : program_start((const char *[]){TO_TAR, "-X", "-s", GIVEN, NULL}, ends[1],
                                      STDOUT_FILENO);
    if (child < 0)
        return fail(failure, -ENOSYS, "this host cannot run " TO_TAR ". Install squashfs-tools-ng");
    close(ends[1]);
    int64_t bytes = unpack_tar(NULL, ends[0], true, most, failure);
    close(ends[0]);
    waitpid(child, &status, 0);
    unlink(GIVEN);
    return status != 0 && bytes != -EFBIG ? fail(failure, -EINVAL, "the SquashFS file is damaged")
                                          : bytes;
}

static int64_t keep_squashfs(int64_t size, struct failure *failure) {
    size = (int64_t)(DIVIDE_UP(size, VMM_DISK_BLOCK) * VMM_DISK_BLOCK);
    return truncate(GIVEN, size) < 0 || rename(GIVEN, SQUASHFS) < 0
               ? fail_errno(failure, "cannot store it")
               : size;
}

static int64_t import(int input, bool wants_tree, uint64_t most, struct failure *failure) {
    AUTO_BUFFER struct buffer lead = {0};
    struct superblock head = {0};
    while (lead.size < sizeof head && buffer_read(&lead, input, sizeof head) > 0) {
    }
    memcpy(&head, lead.data, MIN(lead.size, sizeof head));
    bool is_squashfs = memcmp(head.magic, "hsqs", sizeof head.magic) == 0;
    int64_t bytes = is_squashfs ? save_input(&lead, input, GIVEN, most, failure)
                                : unpack_tar(&lead, input, true, most, failure);
    if (bytes >= 0 && is_squashfs) {
        if (head.major != 4 || head.bytes_used > (uint64_t)bytes)
            return fail(failure, -EINVAL, "the SquashFS file is cut short, or is not of version 4");
        if (!wants_tree &&
            (head.compression == COMPRESSION_LZ4 || head.compression == COMPRESSION_ZSTD))
            return keep_squashfs(bytes, failure);
        bytes = unpack_squashfs(most, failure);
    }
    return bytes < 0 || wants_tree ? bytes : make_squashfs(false, failure);
}

int import_volume(const json_t *order, int input, json_t *answer, struct failure *failure) {
    int64_t bytes = import(input, json_get_bool(order, "wants_tree"),
                           json_get_integer(order, "bytes_max"), failure);
    json_object_set_new(answer, "bytes", json_integer(bytes));
    return (int)MIN(bytes, 0);
}
