#include "jailed/importer/volume.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "jailed/importer/packed_root.h"
#include "jailed/importer/trees.h"
#include "jailed/importer/working_copy.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "mayfly/importer_protocol.h"
#include "mayfly/vmm_protocol.h"

#define GIVEN "given.squashfs"
/* All that a guest's kernel can read. */
#define COMPRESSION_LZ4 5
#define COMPRESSION_ZSTD 6

struct superblock {
    char magic[4];
    uint32_t inodes, time, block_size, fragments;
    uint16_t compression, block_log, flags, ids, major, minor;
    uint64_t root_inode, bytes_used;
};

static int64_t keep_squashfs(int64_t size, struct failure *failure) {
    size = (int64_t)(DIVIDE_UP(size, VMM_DISK_BLOCK) * VMM_DISK_BLOCK);
    return truncate(GIVEN, size) < 0 || rename(GIVEN, SQUASHFS_ROOT) < 0
               ? fail_errno(failure, "cannot store it")
               : size;
}

static int64_t import(const json_t *order, int input, struct failure *failure) {
    bool wants_tree = json_get_bool(order, "wants_tree");
    uint64_t most = json_get_integer(order, "bytes_max");
    AUTO_BUFFER struct buffer lead = {0};
    struct superblock head = {0};
    while (input >= 0 && lead.size < sizeof head && buffer_read(&lead, input, sizeof head) > 0) {
    }
    memcpy(&head, lead.data ?: "", MIN(lead.size, sizeof head));
    bool is_squashfs = memcmp(head.magic, "hsqs", sizeof head.magic) == 0;
    int64_t bytes = input < 0     ? mkdir(ROOT, 0755)
                    : is_squashfs ? save_input(&lead, input, GIVEN, most, failure)
                                  : unpack_tar(&lead, input, true, most, failure);
    if (bytes >= 0 && is_squashfs) {
        if (head.major != 4 || head.bytes_used > (uint64_t)bytes)
            return fail(failure, -EINVAL, "the SquashFS file is cut short, or is not of version 4");
        if (!wants_tree &&
            (head.compression == COMPRESSION_LZ4 || head.compression == COMPRESSION_ZSTD))
            return keep_squashfs(bytes, failure);
        bytes = unpack_squashfs(GIVEN, true, most, failure);
        unlink(GIVEN);
    }
    if (bytes < 0 || (wants_tree && !json_get_bool(order, "travels")))
        return bytes;
    int64_t packed = pack_root(wants_tree, NULL, failure);
    return wants_tree && packed >= 0 ? bytes : packed;
}

int import_volume(const json_t *order, int input, json_t *answer, struct failure *failure) {
    int64_t bytes = import(order, input, failure);
    json_object_set_new(answer, "bytes", json_integer(bytes));
    return (int)MIN(bytes, 0);
}

int import_copy(const json_t *order, int input, json_t *answer, struct failure *failure) {
    const char *digest = json_get_string(order, "digest");
    uint64_t most = json_get_integer(order, "bytes_max");
    AUTO_BUFFER struct buffer sum = {0};
    if (save_input(NULL, input, GIVEN, most, failure) < 0 ||
        (digest && RUN_TOOL("coreutils", &sum, failure, "/usr/bin/sha256sum", GIVEN) < 0))
        return failure->error;
    AUTO_FREE char *found = format_string("sha256:%.64s", sum.data ?: "");
    if (digest && !equal(found, digest))
        return fail(failure, -EBADMSG, "its digest is %s, and not %s", found, digest);
    const char *mark = json_get_string(order, "mark");
    bool is_disk = equal(mark, DISK_IMAGE), is_erofs = equal(mark, EROFS_ROOT),
         is_written = equal(mark, WRITTEN_MARK);
    if (is_disk
            ? unpack_disk_image(GIVEN, most, failure) < 0
            : json_get_bool(order, "wants_tree") &&
                  (is_erofs ? unpack_erofs(GIVEN, failure)
                            : unpack_squashfs(GIVEN, !digest && !is_written, most, failure)) < 0)
        return failure->error;
    AUTO_CLOSE int folder = open(".", O_RDONLY | O_CLOEXEC);
    return (is_written && mknod(WRITTEN_MARK, S_IFREG | 0644, 0) < 0) || syncfs(folder) < 0 ||
                   rename(GIVEN, is_disk    ? DISK_ARCHIVE
                                 : is_erofs ? EROFS_ROOT
                                            : SQUASHFS_ROOT) < 0
               ? fail_errno(failure, "cannot store it")
               : 0;
}
