#include "services/storage/saving.h"

#include "core/sandbox/kvm/base_cache.h"
#include "core/snapshot/garbage_collection.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/workers.h"
#include "services/storage/bases.h"
#include "services/storage/objects.h"
#include "services/storage/spans.h"
#include "services/storage/streams.h"

struct saving {
    struct job job;
    struct save_order order;
    struct chunk_store chunk_store;
    struct manifest manifest;
    struct failure failure;
    save_callback *callback;
    void *userdata;
};

struct removal {
    struct job job;
    char *tenant, *name;
    const char *folder; /* NULL for the key */
    struct failure failure;
    control_callback *callback;
    void *userdata;
};

static int store_checkpoint(struct saving *saving, struct failure *failure) {
    const struct capture *capture = saving->order.capture;
    json_object_set_new(saving->manifest.header, "checkpoint",
                        json_pack("{s:i, s:I}", "version", CHECKPOINT_FORMAT_VERSION, "runsc",
                                  (json_int_t)capture->runsc_release));
    int result = 0;
    for (enum checkpoint_file file = 0; file < CHECKPOINT_FILE_COUNT && result == 0; file++)
        result = stream_store(&saving->chunk_store, &saving->manifest, PART_CHECKPOINT + file,
                              capture->checkpoint[file], failure);
    return result;
}

static int store_capture(struct saving *saving, struct failure *failure) {
    const struct capture *capture = saving->order.capture;
    if (capture->runsc_release)
        return store_checkpoint(saving, failure);
    const struct layer_shape *shape = &saving->order.shape;
    const char *base_id = capture->base_id.text;
    json_t *header = saving->manifest.header;
    struct object_name base = {0};
    if (*base_id &&
        base_store(base_id, shape, json_get_integer(header, "expires_us"), &base, failure) < 0)
        return failure->error;
    json_object_update_new(header, json_pack("{s:s, s:s, s:I, s:I}", "origin", base_id, "base",
                                             base.text, "disk_bytes", (json_int_t)shape->disk_bytes,
                                             "memory_bytes", (json_int_t)shape->memory_bytes));

    AUTO_CLOSE int disk = *base_id ? base_cache_open(base_id, BASE_DISK) : -1,
                   memory = *base_id ? base_cache_open(base_id, BASE_MEMORY) : -1;
    if (*base_id && (disk < 0 || memory < 0))
        return fail(failure, -EIO, "the session's base is gone from this host");
    AUTO_BUFFER struct buffer extents = {0};
    int layer = capture->layers[0];
    return layer_read_extents(layer, shape, &extents, failure)
        ?: stream_store(&saving->chunk_store, &saving->manifest, PART_STATE, capture->state, failure)
        ?: spans_store(&saving->chunk_store, &saving->manifest, &(struct region){PART_DISK, layer, 0, shape->disk_bytes, disk}, &extents, failure)
        ?: spans_store(&saving->chunk_store, &saving->manifest, &(struct region){PART_MEMORY, layer, shape->disk_bytes, shape->memory_bytes, memory}, &extents, failure);
}

static int store_all(struct saving *saving, struct failure *failure) {
    const struct save_order *order = &saving->order;
    struct chunk_store *chunk_store = &saving->chunk_store;
    if (chunk_store_open(chunk_store, order->tenant->name, CHUNK_STORE_WRITE, failure) < 0 ||
        (order->capture ? store_capture(saving, failure)
                        : stream_store(chunk_store, &saving->manifest, PART_ARCHIVE, order->archive,
                                       failure)) < 0)
        return failure->error;
    json_object_update_new(json_object_get(order->header, "summary"),
                           json_pack("{s:I, s:I}", "bytes", (json_int_t)chunk_store->bytes,
                                     "added_bytes", (json_int_t)chunk_store->added_bytes));
    if (manifest_put(chunk_store, order->folder, order->name, &saving->manifest, failure) == 0)
        return 0;
    /* It may have arrived all the same. */
    struct failure unused;
    objects()->remove(chunk_store_path(chunk_store, order->folder, order->name).text, &unused);
    return failure->error;
}

static void save(struct job *job) {
    struct saving *saving = CONTAINER_OF(job, struct saving, job);
    saving->failure.error = store_all(saving, &saving->failure);
    chunk_store_close(&saving->chunk_store);
}

static void on_saved(struct job *job) {
    AUTO_FREE struct saving *saving = CONTAINER_OF(job, struct saving, job);
    bool failed = saving->failure.error != 0;
    gc_schedule(saving->order.tenant->name,
                failed ? 0 : json_get_integer(saving->manifest.header, "expires_us"));
    saving->callback(saving->userdata, failed ? NULL : saving->manifest.header,
                     failed ? &saving->failure : NULL);
    tenant_unref(saving->order.tenant);
    manifest_free(&saving->manifest);
}

void store_save(const struct save_order *order, save_callback *callback, void *userdata) {
    struct saving *saving = NEW(struct saving);
    saving->order = *order;
    /* No other thread may share any of it. */
    saving->order.header = saving->manifest.header = json_deep_copy(order->header);
    json_decref(order->header);
    json_object_set_new(saving->manifest.header, "user", json_string(objects_user()));
    if (shared_is_on())
        json_object_set_new(saving->manifest.header, "number", shared_number());
    saving->chunk_store.stored = &tenant_ref(order->tenant)->stored_bytes;
    saving->chunk_store.quota = tenant_snapshot_bytes(order->tenant);
    saving->callback = callback;
    saving->userdata = userdata;
    submit_lone_job(&saving->job, save, on_saved);
}

static int remove_manifest(const struct removal *removal, struct failure *failure) {
    struct chunk_store chunk_store = {0};
    int result = chunk_store_open(&chunk_store, removal->tenant, CHUNK_STORE_LOOK, failure)
        ?: objects()->remove(chunk_store_path(&chunk_store, removal->folder, removal->name).text, failure)
        ?: objects()->flush(chunk_store_path(&chunk_store, removal->folder, NULL).text, failure);
    chunk_store_close(&chunk_store);
    return result == -ENOENT ? 0 : result;
}

static void remove_it(struct job *job) {
    struct removal *removal = CONTAINER_OF(job, struct removal, job);
    removal->failure.error = removal->folder ? remove_manifest(removal, &removal->failure)
                                             : key_shred(removal->tenant, NULL, &removal->failure);
}

static void on_removed(struct job *job) {
    AUTO_FREE struct removal *removal = CONTAINER_OF(job, struct removal, job);
    const struct failure *failure = removal->failure.error ? &removal->failure : NULL;
    gc_schedule(removal->tenant, 0);
    if (!removal->folder)
        gc_scan_owners();
    if (removal->callback)
        removal->callback(removal->userdata, failure);
    else if (failure)
        log_warning("%s stays in the store until it expires: %s", removal->name, failure->text);
    free(removal->tenant);
    free(removal->name);
}

void store_remove(const char *tenant, const char *folder, const char *name,
                  control_callback *callback, void *userdata) {
    struct removal *removal = NEW(struct removal);
    *removal = (struct removal){.tenant = copy_string(tenant),
                                .folder = folder,
                                .name = copy_string(name),
                                .callback = callback,
                                .userdata = userdata};
    submit_lone_job(&removal->job, remove_it, on_removed);
}

void store_shred(const char *tenant, control_callback *callback, void *userdata) {
    store_remove(tenant, NULL, "", callback, userdata);
}
