#include "services/storage/bases.h"

#include <stdio.h>
#include <unistd.h>

#include "services/storage/keys.h"
#include "services/storage/objects.h"
#include "services/storage/spans.h"

/* The index is that in `files`. */
static struct region region_of(const int *files, size_t index, const struct layer_shape *shape) {
    return (struct region){index == 0 ? PART_DISK : PART_MEMORY, files[index], 0,
                           index == 0 ? shape->disk_bytes : shape->memory_bytes, -1};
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

static int store_base(struct chunk_store *store, const int *files, const struct layer_shape *shape,
                      const char *name, uint64_t expires, struct failure *failure) {
    int64_t size =
        objects()->measure(chunk_store_path(store, SNAPSHOTS_FOLDER, name).text, failure);
    if (size != -ENOENT)
        return size < 0 ? (int)size : 0;
    AUTO_MANIFEST struct manifest manifest = {
        json_pack("{s:I}", "expires_us", (json_int_t)expires)};
    const struct region disk = region_of(files, 0, shape), memory = region_of(files, 1, shape);
    if (store_file(store, &manifest, &disk, failure) < 0 ||
        store_file(store, &manifest, &memory, failure) < 0)
        return failure->error;
    return manifest_put(store, SNAPSHOTS_FOLDER, name, &manifest, failure);
}

int base_store(const char *base_id, const struct layer_shape *shape, const int *files,
               uint64_t expires, struct object_name *ret_name, struct failure *failure) {
    struct chunk_store store = {0};
    uint64_t day = (expires + HOUR) / DAY + 1;
    snprintf(ret_name->text, sizeof ret_name->text, "%s.%lu", base_id, day);
    int result = chunk_store_open(&store, BASES_OWNER, CHUNK_STORE_WRITE, failure)
                     ?: store_base(&store, files, shape, ret_name->text, day * DAY, failure);
    chunk_store_close(&store);
    return result;
}

int base_fetch(const char *name, const struct layer_shape *shape, const int *files,
               struct failure *failure) {
    struct chunk_store store = {0};
    AUTO_MANIFEST struct manifest manifest = {0};
    const struct region disk = region_of(files, 0, shape), memory = region_of(files, 1, shape);
    int result = chunk_store_open(&store, BASES_OWNER, CHUNK_STORE_READ, failure)
                     ?: manifest_get(&store, SNAPSHOTS_FOLDER, name, &manifest, failure);
    result = result ?: spans_fetch(&store, &manifest, &disk, failure);
    result = result ?: spans_fetch(&store, &manifest, &memory, failure);
    chunk_store_close(&store);
    return result == -ENOENT ? fail(failure, -EBADMSG, "the snapshot's base, %s, is missing", name)
                             : result;
}
