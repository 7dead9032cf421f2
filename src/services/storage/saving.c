#include "services/storage/saving.h"

#include "lib/json.h"
#include "lib/text.h"
#include "services/storage/bases.h"
#include "services/storage/objects.h"
#include "services/storage/spans.h"
#include "services/storage/streams.h"

struct layer_shape layer_shape_in(const json_t *header) {
    return (struct layer_shape){json_get_integer(header, "disk_bytes"),
                                json_get_integer(header, "memory_bytes")};
}

/* `files` is the layer, and then the disk and the memory of its base, if it has one. */
static int save_layer(struct chunk_store *store, struct manifest *manifest, const int *files,
                      struct failure *failure) {
    json_t *header = manifest->header;
    const struct layer_shape shape = layer_shape_in(header);
    const char *base_id = json_get_string(header, "origin") ?: "";
    struct object_name base = {0};
    if (*base_id && base_store(base_id, &shape, files + 1, json_get_integer(header, "expires_us"),
                               &base, failure) < 0)
        return failure->error;
    json_object_set_new(header, "base", json_string(base.text));
    const struct region disk = {PART_DISK, files[0], 0, shape.disk_bytes, *base_id ? files[1] : -1},
                        memory = {PART_MEMORY, files[0], shape.disk_bytes, shape.memory_bytes,
                                  *base_id ? files[2] : -1};
    AUTO_BUFFER struct buffer extents = {0};
    if (layer_read_extents(files[0], &shape, &extents, failure) < 0)
        return failure->error;
    return spans_store(store, manifest, &disk, &extents, failure)
               ?: spans_store(store, manifest, &memory, &extents, failure);
}

int snapshot_save(struct chunk_store *store, const json_t *request, const struct message_fds *files,
                  struct failure *failure) {
    const char *folder = json_get_string(request, "folder"),
               *name = json_get_string(request, "name");
    json_t *layer = json_object_get(request, "layer");
    uint64_t first = json_get_integer(request, "first_part"),
             last = json_get_integer(request, "last_part");
    size_t more = !layer ? 0 : *(json_get_string(layer, "origin") ?: "") ? 3 : 1;
    if (!folder || !name || first > last || last >= PART_COUNT ||
        files->count != last - first + 1 + more ||
        !has_only(json_get_string(layer, "origin") ?: "", LOWER_CASE_AND_DIGITS))
        return fail(failure, -EINVAL, "the request to the store is not valid");
    AUTO_MANIFEST struct manifest manifest = {json_incref(json_object_get(request, "header"))};
    json_object_update(manifest.header, layer);
    json_object_set_new(manifest.header, "user", json_string(objects_user()));

    const int *file = files->fds;
    for (enum part part = first; part <= last; part++)
        if (stream_store(store, &manifest, part, *file++, failure) < 0)
            return failure->error;
    if (layer && save_layer(store, &manifest, file, failure) < 0)
        return failure->error;
    json_object_update_new(json_object_get(manifest.header, "summary"),
                           json_pack("{s:I, s:I}", "bytes", (json_int_t)store->bytes, "added_bytes",
                                     (json_int_t)store->added_bytes));
    if (manifest_put(store, folder, name, &manifest, failure) == 0)
        return 0;
    /* It may have arrived all the same. */
    objects()->remove(chunk_store_path(store, folder, name).text, &(struct failure){0});
    return failure->error;
}

int snapshot_fetch_layer(const struct chunk_store *store, const struct manifest *manifest,
                         int layer, bool is_lazy, struct failure *failure) {
    const struct layer_shape shape = layer_shape_in(manifest->header);
    const struct region disk = {PART_DISK, layer, 0, shape.disk_bytes},
                        memory = {PART_MEMORY, layer, shape.disk_bytes, shape.memory_bytes};
    AUTO_BUFFER struct buffer extents = {0};
    spans_list_extents(manifest, &disk, false, &extents);
    spans_list_extents(manifest, &memory, is_lazy, &extents);
    if (spans_fetch(store, manifest, &disk, failure) < 0 ||
        (!is_lazy && spans_fetch(store, manifest, &memory, failure) < 0))
        return failure->error;
    return layer_finish(layer, &shape, &extents, failure);
}
