#include "core/image/working_copy.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/image/artifacts.h"
#include "core/image/importer.h"
#include "core/image/replication.h"
#include "core/sandbox/backend.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "mayfly/importer_protocol.h"

/* These wait for their turn, since a commit cannot be refused. */
#define COPIES_AT_ONCE 4

struct flushing {
    uint64_t id;
    int64_t bytes;
};

static struct semaphore copies;

/* Takes the order and the input. `ret_bytes` may be NULL. */
WAITS static int run_importer(uint64_t id, json_t *order, int input, int64_t *ret_bytes,
                              struct failure *failure) {
    AUTO_JSON json_t *answer = NULL;
    semaphore_take(&copies, COPIES_AT_ONCE);
    int result = AWAIT(&answer, failure, import_begin, id, order, input);
    semaphore_give(&copies);
    if (ret_bytes)
        *ret_bytes = MAX(json_get_integer(answer, "bytes"), 0);
    return result;
}

int working_copy_make(const json_t *volume, uint64_t version, int64_t size, uint64_t *ret_id,
                      struct failure *failure) {
    *ret_id = artifact_new();
    if (isolation->has_mounted_disk)
        return 0;
    bool is_disk = artifact_has_file(version, DISK_IMAGE), is_erofs = false;
    int input = is_disk ? artifact_open_file(version, DISK_IMAGE, O_RDONLY)
                        : artifact_open_packed_root(version, &is_erofs);
    if (input < 0)
        return fail_errno(failure, "cannot open the volume %s", json_get_string(volume, "name"));
    json_t *order = json_pack("{s:s, s:b, s:b, s:b, s:I}", "kind", "working_copy", "is_disk",
                              is_disk, "is_erofs", is_erofs, "keeps_owners",
                              artifact_has_file(version, WRITTEN_MARK), "size", (json_int_t)size);
    AUTO_FREE char *trouble =
        format_string("cannot copy the volume %s", json_get_string(volume, "name"));
    return run_importer(*ret_id, order, input, NULL, failure) < 0 ? fail_within(failure, trouble)
                                                                  : 0;
}

bool working_copy_exists(const json_t *writer) {
    uint64_t id = json_get_integer(writer, "working_copy");
    AUTO_FREE char *changes = format_string("%s" CHANGES_SUFFIX, artifact_path(id).text);
    return artifact_has_file(id, DISK_IMAGE) || access(changes, F_OK) == 0;
}

static int flush_disk_image(void *userdata, struct failure *failure) {
    struct flushing *flushing = userdata;
    struct stat status;
    AUTO_CLOSE int disk = artifact_open_file(flushing->id, DISK_IMAGE, O_RDONLY);
    if (fsync(disk) < 0 || fstat(disk, &status) < 0)
        return fail_errno(failure, "cannot write its disk out");
    flushing->bytes = status.st_blocks * S_BLKSIZE;
    return 0;
}

/* A disk image that nothing will write to, and that need not travel, is a version as it is. */
WAITS static int make_version(json_t *writer, bool is_disk, bool is_last, uint64_t *ret_id,
                              int64_t *ret_bytes, struct failure *failure) {
    uint64_t working_copy = json_get_integer(writer, "working_copy");
    if (is_disk && is_last && !shared_is_on()) {
        struct flushing flushing = {working_copy};
        artifact_hold(*ret_id = working_copy);
        int result = task_offload(submit_long_job, flush_disk_image, &flushing, failure);
        *ret_bytes = flushing.bytes;
        return result;
    }
    *ret_id = artifact_new();
    int input = is_disk ? artifact_open_file(working_copy, DISK_IMAGE, O_RDONLY) : -1;
    if (is_disk && input < 0)
        return fail_errno(failure, "cannot open its disk");
    json_t *order = json_pack("{s:s, s:O*}", "kind", "version", "writer", is_disk ? NULL : writer);
    return run_importer(*ret_id, order, input, ret_bytes, failure)
               ?: replication_upload(*ret_id, NULL, failure);
}

int working_copy_commit(struct tenant *tenant, const json_t *volume, bool is_last,
                        const char *actor, uint64_t *ret_id, struct failure *failure) {
    json_t *writer = json_object_get(volume, "writer");
    const char *name = json_get_string(volume, "name");
    bool is_disk = artifact_has_file(json_get_integer(writer, "working_copy"), DISK_IMAGE);
    int64_t bytes = 0;
    int result = make_version(writer, is_disk, is_last, ret_id, &bytes, failure);
    if (result == 0)
        result = volume_change(
            tenant, name,
            (struct volume_change){json_pack("{s:O}", "writer", writer),
                                   json_pack("{s:I, s:I, s:s, s:O?}", "id", (json_int_t)*ret_id,
                                             "bytes", (json_int_t)bytes, "written_under",
                                             is_disk ? "kvm" : "gvisor", "writer",
                                             is_last ? NULL : writer),
                                   "volume.committed", actor, json_get_string(writer, "session")},
            failure);
    AUTO_FREE char *trouble = format_string("cannot commit the volume %s", name);
    return result < 0 ? fail_within(failure, trouble) : 0;
}
