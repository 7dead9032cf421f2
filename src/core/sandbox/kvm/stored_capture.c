#include "core/sandbox/kvm/stored_capture.h"

#include <fcntl.h>

#include "core/sandbox/kvm/base_cache.h"
#include "core/storage/service.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"
#include "lib/wait.h"

int vm_capture_save(const struct capture *common, const struct save_order *order,
                    struct failure *failure) {
    const struct vm_capture *capture = (const struct vm_capture *)common;
    const char *base_id = capture->base_id.text;
    AUTO_CLOSE int disk = *base_id ? base_cache_open(base_id, BASE_DISK) : -1,
                   memory = *base_id ? base_cache_open(base_id, BASE_MEMORY) : -1;
    if (*base_id && (disk < 0 || memory < 0))
        return fail(failure, -EIO, "the session's base is gone from this host");
    json_t *layer = json_pack("{s:s, s:I, s:I}", BASE_ID_KEY, base_id, "disk_bytes",
                              (json_int_t)capture->shape.disk_bytes, "memory_bytes",
                              (json_int_t)capture->shape.memory_bytes);
    return storage_save(
        order, PART_STATE, PART_STATE, layer,
        &(struct message_fds){{capture->state, capture->layers[0], disk, memory}, *base_id ? 4 : 2},
        failure);
}

static int remove_draft(void *folder, struct failure *unused) {
    return remove_tree(folder);
}

WAITS static int download_base(const struct vm_capture *capture, struct stored *stored,
                               struct failure *failure) {
    AUTO_FREE char *folder = base_cache_draft();
    if (!folder)
        return fail_errno(failure, "cannot unpack the snapshot's base");
    AUTO_FDS struct message_fds files = {
        {base_file_create(folder, BASE_DISK, capture->shape.disk_bytes),
         base_file_create(folder, BASE_MEMORY, capture->shape.memory_bytes)},
        2};
    int result = MIN(files.fds[0], files.fds[1]);
    result = result < 0 ? fail_because(failure, result, "cannot unpack the snapshot's base")
                        : storage_call(&stored->connection, json_pack("{s:s}", "op", "fetch_base"),
                                       &files, NULL, failure);
    message_fds_close(&files);
    if (result == 0)
        base_cache_add(capture->base_id.text, folder);
    task_offload(submit_long_job, remove_draft, folder, IGNORED);
    return result ?: task_check(failure);
}

/* Many restores at once mostly want the same one. */
WAITS static int require_base(const struct vm_capture *capture, struct stored *stored,
                              struct failure *failure) {
    static struct semaphore downloads;
    const char *base_id = capture->base_id.text;
    if (!has_only(base_id, LOWER_CASE_AND_DIGITS))
        return fail(failure, -EBADMSG, "the snapshot is corrupt: it names no base");
    if (!*base_id || base_cache_touch(base_id))
        return 0;
    semaphore_take(&downloads, 1);
    int result = base_cache_touch(base_id) ? 0 : download_base(capture, stored, failure);
    semaphore_give(&downloads);
    return result;
}

int vm_capture_fetch(struct vm_capture *capture, struct stored *stored, bool is_lazy,
                     struct failure *failure) {
    capture->shape = (struct layer_shape){json_get_integer(stored->header, "disk_bytes"),
                                          json_get_integer(stored->header, "memory_bytes")};
    snprintf(capture->base_id.text, sizeof capture->base_id.text, "%s",
             json_get_string(stored->header, BASE_ID_KEY) ?: "");
    capture->lazy_source = is_lazy ? stored_ref(stored) : NULL;
    if (require_base(capture, stored, failure) < 0 ||
        stored_fetch_stream(stored, PART_STATE, capture->state, failure) < 0)
        return failure->error;
    AUTO_CLOSE int layer = vm_capture_add_layer(capture);
    if (layer < 0)
        return fail_because(failure, layer, "cannot unpack the snapshot");
    return storage_call(&stored->connection,
                        json_pack("{s:s, s:b}", "op", "fetch_layer", "is_lazy", is_lazy),
                        &(struct message_fds){{layer}, 1}, NULL, failure);
}
