#include "core/image/image_import.h"

#include <sys/socket.h>

#include "core/image/artifacts.h"
#include "core/image/image_rows.h"
#include "core/image/images.h"
#include "core/image/importer.h"
#include "core/image/own_images.h"
#include "core/image/replication.h"
#include "core/sandbox/settings.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "lib/wait.h"
#include "mayfly/importer_protocol.h"

struct pending_import {
    struct link link;
    char *reference;
    uint64_t id;
    int64_t owner; /* the tenant's number, if it is the tenant's own */
    int64_t bytes; /* that the quota has accepted */
    int upload;
    bool is_upload, is_on_record;
    struct import *import;
    struct image_maker *maker; /* while it is making */
};

struct start {
    const struct image_order *order;
    query_callback *callback;
    void *userdata;
};

static struct link pending_imports = LIST_INITIALIZER(pending_imports);

static json_t *strings_of(json_t *object) {
    json_t *strings = json_object(), *value;
    const char *name;
    json_object_foreach (object, name, value)
        if (json_is_string(value))
            json_object_set(strings, name, value);
    return strings;
}

static void take_answer(json_t *manifest, const json_t *answer) {
    const json_t *told = json_object_get(answer, "findings");
    json_t *findings = json_array();
    for (size_t i = 0; i < MIN(json_array_size(told), FINDINGS_MAX); i++)
        json_array_append_new(findings, strings_of(json_array_get(told, i)));
    json_object_update_new(manifest, json_pack("{s:s, s:s, s:s, s:o, s:o}", "digest",
                                               json_get_string(answer, "digest") ?: "", "user",
                                               json_get_string(answer, "user") ?: "root", "cwd",
                                               json_get_string(answer, "cwd") ?: "/", "env",
                                               strings_of(json_object_get(answer, "env")),
                                               "findings", findings));
    json_object_set_new(manifest, "bytes", json_integer(MAX(json_get_integer(answer, "bytes"), 0)));
    if (json_array_size(findings) > 0 && !json_object_get(manifest, "waived_by"))
        json_object_set_new(
            manifest, "error",
            json_string("it seems to hold secrets. Take them out, or waive its findings"));
}

static int take_quota(struct pending_import *pending, const json_t *manifest,
                      struct failure *failure) {
    const struct tenant *tenant = tenant_find(json_get_string(manifest, "tenant") ?: "");
    if (!tenant || !pending->owner)
        return 0;
    int64_t room = own_images_room(tenant), bytes = json_get_integer(manifest, "bytes");
    LIST_FOR_EACH (struct pending_import, other, &pending_imports, link)
        room -= other->owner == pending->owner ? other->bytes : 0;
    pending->bytes = bytes > room ? 0 : bytes;
    return bytes > room ? fail(failure, -EDQUOT,
                               "it takes %ld bytes, and the tenant has %ld of its image_bytes left",
                               bytes, MAX(room, 0))
                        : 0;
}

/* NULL if it has been deleted. */
static struct image *image_of(const struct pending_import *pending) {
    struct image *image = image_named(pending->reference);
    return image && image->id == pending->id ? image : NULL;
}

/* It takes the place of one that has failed. */
WAITS static int record_start(const struct pending_import *pending, const struct image_order *order,
                              struct failure *failure) {
    struct future done = {0};
    json_object_update_new(order->manifest, json_pack("{s:i, s:I}", "format", IMAGE_FORMAT_VERSION,
                                                      "created", (json_int_t)wall_now()));
    if (shared_is_on())
        json_object_set_new(order->manifest, "host", json_string(isolation_settings()->host));
    shared_put(CHANGES({&images_table, order->reference, image_row(pending->id, order->manifest)},
                       image_ranking(order->reference, false, NULL)),
               image_entry("image.importing", order->actor, order->reference, order->manifest),
               future_set_json, &done);
    return future_await(&done, NULL, failure);
}

/* Gives its manifest as it is to be, or NULL if it has been deleted. */
WAITS static json_t *run_importer(struct pending_import *pending, json_t *order, int input,
                                  struct image_maker *maker) {
    AUTO_JSON json_t *answer = NULL, *manifest = json_object();
    struct future done = {0};
    struct failure failure;
    int result = 0;
    if (maker) {
        pending->maker = maker;
        input = maker->make(maker, order, manifest, &failure);
        pending->maker = NULL;
        result = MIN(input, 0);
    }
    if (result == 0) {
        pending->import =
            import_begin(pending->id, json_incref(order), input, future_set_json, &done);
        result = future_await(&done, &answer, &failure);
        pending->import = NULL;
    }
    if (result == 0 && image_of(pending)) {
        json_object_update_missing(manifest, image_of(pending)->manifest);
        take_answer(manifest, answer);
        result =
            take_quota(pending, manifest, &failure)
                ?: replication_upload(pending->id, json_get_string(manifest, "digest"), &failure);
    }
    if (!image_of(pending) || result == 0)
        return image_of(pending) ? json_incref(manifest) : NULL;
    json_t *failed = json_copy(image_of(pending)->manifest);
    json_object_set_new(failed, "error", json_repaired_string(failure.text));
    artifact_remove_files(pending->id);
    return failed;
}

WAITS static void record_outcome(const struct pending_import *pending, json_t *manifest,
                                 const char *actor) {
    struct future done = {0};
    struct failure failure;
    image_update(image_of(pending), manifest,
                 json_object_get(manifest, "error") ? "image.failed" : "image.imported", actor,
                 future_set_json, &done);
    if (future_await(&done, NULL, &failure) < 0 && image_of(pending))
        image_mark_failed(image_of(pending), failure.text);
}

WAITS static void import(void *userdata) {
    const struct start start = *(struct start *)userdata;
    AUTO_FREE char *actor = copy_string(start.order->actor),
                   *reference = copy_string(start.order->reference);
    AUTO_JSON json_t *order = start.order->order;
    struct image_maker *maker = start.order->maker;
    int ends[2] = {start.order->input, -1};
    if (start.order->awaits_upload)
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    AUTO_CLOSE int input = ends[0];
    struct pending_import pending = {
        .reference = reference,
        .id = artifact_new(),
        .upload = ends[1],
        .is_upload = start.order->awaits_upload,
        .owner = strstr(reference, OWNER_MARK)
                     ? json_get_integer(start.order->manifest, "tenant_number")
                     : 0};
    struct failure failure;
    list_append(&pending_imports, &pending.link);

    pending.is_on_record = record_start(&pending, start.order, &failure) == 0;
    start.callback(start.userdata, NULL, pending.is_on_record ? NULL : &failure);
    json_t *manifest =
        pending.is_on_record ? run_importer(&pending, order, take_fd(&input), maker) : NULL;
    if (manifest)
        record_outcome(&pending, manifest, actor);
    pending.bytes = 0;
    if (maker)
        maker->finish(maker, image_of(&pending));
    list_remove(&pending.link);
    artifact_release(pending.id);
    close_fd(&pending.upload);
}

void image_import(const struct image_order *order, query_callback *callback, void *userdata) {
    task_start(import, &(struct start){order, callback, userdata});
}

bool image_is_importing(uint64_t id) {
    LIST_FOR_EACH (struct pending_import, pending_import, &pending_imports, link)
        if (pending_import->id == id)
            return true;
    return false;
}

unsigned images_uploading(int64_t owner) {
    unsigned count = 0;
    LIST_FOR_EACH (struct pending_import, pending, &pending_imports, link)
        count += pending->owner == owner && pending->is_upload;
    return count;
}

void images_record_interrupted(void) {
    const struct image *image;
    for (size_t i = 0; (image = image_at(i)); i++) {
        if (image->digest || image_is_importing(image->id) ||
            !equal(json_get_string(image->manifest, "host"), isolation_settings()->host))
            continue;
        AUTO_JSON json_t *row = shared_get(&images_table, image->reference);
        json_t *manifest = json_object_get(row, "manifest");
        if (!row || json_object_get(manifest, "error") || json_object_get(manifest, "digest"))
            continue;
        json_object_set_new(
            manifest, "error",
            json_string(json_get_string(image->manifest, "error") ?: IMPORT_CUT_SHORT));
        image_update(image, json_incref(manifest), "image.failed", ACTOR_SYSTEM, NULL, NULL);
    }
}

bool image_is_taken(const char *reference) {
    const struct image *image = image_named(reference);
    LIST_FOR_EACH (struct pending_import, pending_import, &pending_imports, link)
        if (equal(pending_import->reference, reference) && !pending_import->is_on_record)
            return true;
    return image && !equal(image_state(image), "failed");
}

static struct pending_import *pending_import_of(uint64_t id) {
    LIST_FOR_EACH (struct pending_import, pending_import, &pending_imports, link)
        if (pending_import->id == id && (pending_import->import || pending_import->maker))
            return pending_import;
    return NULL;
}

int image_take_upload(const struct image *image) {
    struct pending_import *pending_import = pending_import_of(image->id);
    return pending_import ? take_fd(&pending_import->upload) : -1;
}

void image_cancel_import(uint64_t id, const char *why) {
    const struct pending_import *pending = pending_import_of(id);
    if (pending && pending->maker)
        pending->maker->cancel(pending->maker, why);
    else if (pending)
        import_cancel(pending->import, why);
}

void image_record_failure(const struct image *image, const char *why, const char *actor) {
    json_t *manifest = json_copy(image->manifest);
    json_object_del(manifest, "findings");
    json_object_set_new(manifest, "error", json_repaired_string(why));
    AWAIT(NULL, IGNORED, image_update, image, manifest, "image.failed", actor);
}
