#include "jailed/importer/working_copy.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "jailed/importer/packed_root.h"
#include "jailed/importer/trees.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/program.h"
#include "mayfly/importer_protocol.h"

/* On XFS and Btrfs, the copy shares its blocks. */
static int copy_disk_image(int input, struct failure *failure) {
    AUTO_FREE char *source = format_string("/proc/1/fd/%d", input);
    return RUN_TOOL("coreutils", NULL, failure, "/usr/bin/cp", "--reflink=auto", source,
                    DISK_IMAGE);
}

static int convert_packed_root(const json_t *order, int input, struct failure *failure) {
    AUTO_FREE char *source = format_string("/proc/1/fd/%d", input);
    int64_t size = json_get_integer(order, "size");
    if ((json_get_bool(order, "is_erofs")
             ? unpack_erofs(source, failure)
             : unpack_squashfs(source, !json_get_bool(order, "keeps_owners"), size, failure)) < 0)
        return failure->error;
    AUTO_CLOSE int disk = open(DISK_IMAGE, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (ftruncate(disk, size) < 0)
        return fail_errno(failure, "cannot make its disk");
    return format_volume(DISK_IMAGE, ROOT, failure) ?: remove_tree(ROOT);
}

/* The core opens it for the VMM, and nobody else can pass through the state folder. */
int make_working_copy(const json_t *order, int input, json_t *answer, struct failure *failure) {
    if ((json_get_bool(order, "is_disk") ? copy_disk_image(input, failure)
                                         : convert_packed_root(order, input, failure)) < 0)
        return failure->error;
    return chmod(DISK_IMAGE, 0666) < 0 ? fail_errno(failure, "cannot store it") : 0;
}

static int copy_tree(struct failure *failure) {
    return RUN_TOOL("coreutils", NULL, failure, "/usr/bin/cp", "--archive", "--reflink=auto",
                    (IMPORTER_SOURCE_DIR), ROOT)
               ?: RUN_TOOL("coreutils", NULL, failure, "/usr/bin/touch", (WRITTEN_MARK));
}

static int pack(bool is_disk, struct failure *failure) {
    if (!is_disk)
        return pack_root(true, NULL, failure) < 0 ? failure->error : 0;
    return RUN_TOOL("tar", NULL, failure, "/usr/bin/tar", "--create", "--sparse", "--format=pax",
                    ("--file=" DISK_ARCHIVE), DISK_IMAGE);
}

int make_version(const json_t *order, int input, json_t *answer, struct failure *failure) {
    AUTO_BUFFER struct buffer usage = {0};
    if ((input >= 0 ? copy_disk_image(input, failure) : copy_tree(failure)) < 0 ||
        RUN_TOOL("coreutils", &usage, failure, "/usr/bin/du", "-sB1") < 0)
        return failure->error;
    json_object_set_new(answer, "bytes", json_integer(strtoll(usage.data, NULL, 10)));
    return json_get_bool(order, "travels") ? pack(input >= 0, failure) : 0;
}

int unpack_disk_image(const char *archive, uint64_t most, struct failure *failure) {
    AUTO_CLOSE int input = open(archive, O_RDONLY | O_CLOEXEC);
    if (unpack_tar(NULL, input, true, most, failure) < 0)
        return failure->error;
    return rename(ROOT "/" DISK_IMAGE, DISK_IMAGE) < 0 || rmdir(ROOT) < 0
               ? fail_errno(failure, "cannot store it")
               : 0;
}
