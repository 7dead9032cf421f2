#include "services/storage/bases.h"

#include <fcntl.h>
#include <pthread.h>

#include "core/sandbox/kvm/base_cache.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "services/storage/objects.h"
#include "services/storage/spans.h"

/* In the order of a manifest. */
static const enum base_file files[] = {BASE_DISK, BASE_MEMORY};

static struct region region_of(enum base_file file, int fd, const struct layer_shape *shape) {
    bool is_disk = file == BASE_DISK;
    return (struct region){is_disk ? PART_DISK : PART_MEMORY, fd, 0,
                           is_disk ? shape->disk_bytes : shape->memory_bytes, -1};
}

static int store_file(struct chunk_store *chunk_store, struct manifest *manifest,
                      const struct region *region, struct failure *failure) {
    AUTO_BUFFER struct buffer extents = {0};
    for (off_t start, end = 0; (start = lseek(region->fd, end, SEEK_DATA)) >= 0 &&
                               (end = lseek(region->fd, start, SEEK_HOLE)) > start;) {
        uint32_t first = start / LAYER_PAGE;
        extents_add(&extents,
                    &(struct extent){first, DIVIDE_UP(end, LAYER_PAGE) - first, EXTENT_DATA}, 0);
    }
    return errno != ENXIO ? fail_errno(failure, "cannot read the session's base")
                          : spans_store(chunk_store, manifest, region, &extents, failure);
}

static int store_base(struct chunk_store *chunk_store, const char *base_id,
                      const struct layer_shape *shape, const char *name, uint64_t expires,
                      struct failure *failure) {
    int64_t size =
        objects()->measure(chunk_store_path(chunk_store, SNAPSHOTS_FOLDER, name).text, failure);
    if (size != -ENOENT)
        return size < 0 ? (int)size : 0;
    AUTO_MANIFEST struct manifest manifest = {
        json_pack("{s:I}", "expires_us", (json_int_t)expires)};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_CLOSE int fd = base_cache_open(base_id, files[i]);
        struct region region = region_of(files[i], fd, shape);
        if (fd < 0)
            return fail(failure, -EIO, "the session's base is gone from this host");
        if (store_file(chunk_store, &manifest, &region, failure) < 0)
            return failure->error;
    }
    return manifest_put(chunk_store, SNAPSHOTS_FOLDER, name, &manifest, failure);
}

int base_store(const char *base_id, const struct layer_shape *shape, uint64_t expires,
               struct object_name *ret_name, struct failure *failure) {
    struct chunk_store chunk_store = {0};
    uint64_t day = (expires + HOUR) / DAY + 1;
    snprintf(ret_name->text, sizeof ret_name->text, "%s.%lu", base_id, day);
    int result =
        chunk_store_open(&chunk_store, BASES_OWNER, CHUNK_STORE_WRITE, failure)
            ?: store_base(&chunk_store, base_id, shape, ret_name->text, day * DAY, failure);
    chunk_store_close(&chunk_store);
    return result;
}

static int fetch_base(const struct chunk_store *chunk_store, const char *name,
                      const struct layer_shape *shape, const char *folder,
                      struct failure *failure) {
    AUTO_MANIFEST struct manifest manifest = {0};
    if (manifest_get(chunk_store, SNAPSHOTS_FOLDER, name, &manifest, failure) < 0)
        return failure->error;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_FREE char *path = base_file_path(folder, files[i]);
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        struct region region = region_of(files[i], fd, shape);
        if (fd < 0 || ftruncate(fd, (off_t)region.size) < 0)
            return fail_errno(failure, "cannot unpack the snapshot's base");
        if (spans_fetch(chunk_store, &manifest, &region, failure) < 0)
            return failure->error;
    }
    return 0;
}

static int fetch_and_keep(const char *base_id, const char *name, const struct layer_shape *shape,
                          struct failure *failure) {
    AUTO_FREE char *folder = base_cache_draft();
    if (!folder)
        return fail_errno(failure, "cannot unpack the snapshot's base");
    struct chunk_store chunk_store = {0};
    int result = chunk_store_open(&chunk_store, BASES_OWNER, CHUNK_STORE_READ, failure)
                     ?: fetch_base(&chunk_store, name, shape, folder, failure);
    chunk_store_close(&chunk_store);
    if (result == 0)
        base_cache_add(base_id, folder);
    remove_tree(folder);
    return result == -ENOENT ? fail(failure, -EBADMSG, "the snapshot's base, %s, is missing", name)
                             : result;
}

/* Many restores at once mostly want the same one. */
int base_fetch(const char *base_id, const char *name, const struct layer_shape *shape,
               struct failure *failure) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (base_cache_touch(base_id))
        return 0;
    pthread_mutex_lock(&lock);
    int result = base_cache_touch(base_id) ? 0 : fetch_and_keep(base_id, name, shape, failure);
    pthread_mutex_unlock(&lock);
    return result;
}
