#include "core/image/image_import.h"

#include <sys/socket.h>

#include "core/image/artifacts.h"
#include "core/image/image_rows.h"
#include "core/image/images.h"
#include "core/image/importer.h"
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
    int upload;
    bool is_on_record;
    struct import *import;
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
    if (json_array_size(findings) > 0)
        json_object_set_new(
            manifest, "error",
            json_string("it seems to hold secrets. Take them out, or waive its findings"));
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
WAITS static json_t *run_importer(struct pending_import *pending, json_t *order, int input) {
    AUTO_JSON json_t *answer = NULL, *manifest = NULL;
    struct future done = {0};
    struct failure failure;
    pending->import = import_begin(pending->id, order, input, future_set_json, &done);
    int result = future_await(&done, &answer, &failure);
    pending->import = NULL;
    if (result == 0 && image_of(pending)) {
        manifest = json_copy(image_of(pending)->manifest);
        take_answer(manifest, answer);
        result = replication_upload(pending->id, json_get_string(manifest, "digest"), &failure);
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
    int ends[2] = {start.order->input, -1};
    if (start.order->awaits_upload)
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    AUTO_CLOSE int input = ends[0];
    struct pending_import pending = {
        .reference = reference, .id = artifact_new(), .upload = ends[1]};
    struct failure failure;
    list_append(&pending_imports, &pending.link);

    pending.is_on_record = record_start(&pending, start.order, &failure) == 0;
    start.callback(start.userdata, NULL, pending.is_on_record ? NULL : &failure);
    json_t *manifest =
        pending.is_on_record ? run_importer(&pending, json_incref(order), take_fd(&input)) : NULL;
    if (manifest)
        record_outcome(&pending, manifest, actor);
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
        if (pending_import->id == id && pending_import->import)
            return pending_import;
    return NULL;
}

int image_take_upload(const struct image *image) {
    struct pending_import *pending_import = pending_import_of(image->id);
    return pending_import ? take_fd(&pending_import->upload) : -1;
}

void image_cancel_import(uint64_t id, const char *why) {
    if (pending_import_of(id))
        import_cancel(pending_import_of(id)->import, why);
}
