#include "services/storage/stored.h"

#include "core/sandbox/folder.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/storage/bases.h"
#include "services/storage/objects.h"
#include "services/storage/pager.h"
#include "services/storage/saving.h"
#include "services/storage/settings.h"
#include "services/storage/spans.h"
#include "services/storage/streams.h"

static struct stored *stored_of(struct job *job) {
    return CONTAINER_OF(job, struct stored, job);
}

static void answer(struct job *job) {
    struct stored *stored = stored_of(job);
    const struct failure failure = stored->failure;
    stored->callback(stored->userdata, failure.error ? &failure : NULL);
}

static void submit(struct stored *stored, void (*run)(struct job *job), control_callback *callback,
                   void *userdata) {
    stored->callback = callback;
    stored->userdata = userdata;
    submit_lone_job(&stored->job, run, answer);
}

static void read_manifest(struct job *job) {
    struct stored *stored = stored_of(job);
    struct failure *failure = &stored->failure;
    int result = chunk_store_open(&stored->chunk_store, stored->tenant, CHUNK_STORE_READ, failure)
                     ?: manifest_get(&stored->chunk_store, stored->folder, stored->name,
                                     &stored->manifest, failure);
    failure->error = result;
    if (result == -ENOENT ||
        (result == 0 &&
         (uint64_t)json_get_integer(stored->manifest.header, "expires_us") <= wall_now()))
        fail(failure, -ENOENT, "the tenant %s has no %s in the store", stored->tenant,
             stored->name);
}

struct stored *stored_open(const char *tenant, const char *folder, const char *name,
                           control_callback *callback, void *userdata) {
    struct stored *stored = NEW(struct stored);
    stored->tenant = copy_string(tenant);
    stored->name = copy_string(name);
    stored->folder = folder;
    stored->archive = -1;
    submit(stored_ref(stored), read_manifest, callback, userdata);
    return stored;
}

struct stored *stored_ref(struct stored *stored) {
    stored->references++;
    return stored;
}

static void leave(struct job *job) {
    close_fd(&stored_of(job)->archive);
    chunk_store_close(&stored_of(job)->chunk_store);
}

static void on_left(struct job *job) {
    AUTO_FREE struct stored *stored = stored_of(job);
    if (stored->is_spent)
        store_remove(stored->tenant, stored->folder, stored->name, NULL, NULL);
    capture_unref(stored->capture);
    manifest_free(&stored->manifest);
    free(stored->tenant);
    free(stored->name);
}

void stored_unref(struct stored *stored) {
    if (stored && --stored->references == 0)
        submit_lone_job(&stored->job, leave, on_left);
}

bool stored_is_full(const struct stored *stored) {
    return json_get_string(stored->manifest.header, "origin") ||
           json_object_get(stored->manifest.header, "checkpoint");
}

static int fetch_layer(const struct stored *stored, int layer, const struct layer_shape *shape,
                       struct failure *failure) {
    const struct region disk = {PART_DISK, layer, 0, shape->disk_bytes},
                        memory = {PART_MEMORY, layer, shape->disk_bytes, shape->memory_bytes};
    AUTO_BUFFER struct buffer extents = {0};
    spans_list_extents(&stored->manifest, &disk, false, &extents);
    spans_list_extents(&stored->manifest, &memory, stored->is_lazy, &extents);
    return spans_fetch(&stored->chunk_store, &stored->manifest, &disk, failure)
        ?: (stored->is_lazy ? 0 : spans_fetch(&stored->chunk_store, &stored->manifest, &memory, failure))
        ?: layer_finish(layer, shape, &extents, failure);
}

static int fetch_checkpoint(struct stored *stored, const json_t *about, struct failure *failure) {
    struct capture *capture = stored->capture = capture_new();
    capture->runsc_release = json_get_integer(about, "runsc");
    if (json_get_integer(about, "version") != CHECKPOINT_FORMAT_VERSION || !capture->runsc_release)
        return fail(failure, -ENOEXEC, "its checkpoint is of a later release");
    for (enum checkpoint_file file = 0; file < CHECKPOINT_FILE_COUNT; file++) {
        AUTO_CLOSE int fd = capture_create_file(capture, file);
        if (fd < 0)
            return fail_because(failure, fd, "cannot unpack the snapshot");
        if (stream_fetch(&stored->chunk_store, &stored->manifest, PART_CHECKPOINT + file, fd,
                         failure) < 0)
            return failure->error;
    }
    return 0;
}

static int fetch_capture(struct stored *stored, struct failure *failure) {
    const json_t *header = stored->manifest.header;
    if (json_object_get(header, "checkpoint"))
        return fetch_checkpoint(stored, json_object_get(header, "checkpoint"), failure);
    const struct layer_shape shape = {json_get_integer(header, "disk_bytes"),
                                      json_get_integer(header, "memory_bytes")};
    struct capture *capture = stored->capture = capture_new();
    snprintf(capture->base_id.text, sizeof capture->base_id.text, "%s",
             json_get_string(header, "origin"));
    if (!has_only(capture->base_id.text, LOWER_CASE_AND_DIGITS))
        return fail(failure, -EBADMSG, "the snapshot is corrupt: it names no base");
    if (*capture->base_id.text &&
        base_fetch(capture->base_id.text, json_get_string(header, "base"), &shape, failure) < 0)
        return failure->error;

    capture->serve_lazily = stored->is_lazy ? pager_start : NULL;
    capture->owner = stored;
    capture->state = capture_state_create();
    capture->layers[capture->layer_count++] = -1;
    AUTO_CLOSE int layer = draft_create(&capture->layers[0]);
    if (capture->state >= 0 && layer >= 0 &&
        (stream_fetch(&stored->chunk_store, &stored->manifest, PART_STATE, capture->state,
                      failure) < 0 ||
         fetch_layer(stored, layer, &shape, failure) < 0))
        return failure->error;
    int result = MIN(MIN(capture->state, layer), 0) ?: capture_state_seal(capture->state);
    return result < 0 ? fail_because(failure, result, "cannot unpack the snapshot") : 0;
}

static int fetch_archive(struct stored *stored, struct failure *failure) {
    stored->archive = draft_create(NULL);
    return stored->archive < 0
               ? fail_because(failure, stored->archive, "cannot unpack the snapshot")
               : stream_fetch(&stored->chunk_store, &stored->manifest, PART_ARCHIVE,
                              stored->archive, failure);
}

static void fetch(struct job *job) {
    struct stored *stored = stored_of(job);
    stored->failure.error =
        (stored_is_full(stored) ? fetch_capture : fetch_archive)(stored, &stored->failure);
}

void stored_fetch(struct stored *stored, bool starts, control_callback *callback, void *userdata) {
    stored->is_lazy =
        starts && objects()->is_remote && store_settings()->lazy_restore && pager_is_possible();
    submit(stored, fetch, callback, userdata);
}
