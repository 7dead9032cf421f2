#include "core/image/image_import.h"

#include <sys/socket.h>

#include "core/image/artifacts.h"
#include "core/image/image_rows.h"
#include "core/image/images.h"
#include "core/image/importer.h"
#include "core/image/replication.h"
#include "core/sandbox/sandbox.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "mayfly/importer_protocol.h"

struct pending_import {
    struct link link;
    char *reference, *actor;
    uint64_t id;
    json_t *order, *manifest;
    int input, upload;
    struct import *import;
    query_callback *callback;
    void *userdata;
};

static struct link pending_imports = LIST_INITIALIZER(pending_imports);

static void free_pending_import(void *userdata, json_t *rows, const struct failure *failure) {
    AUTO_FREE struct pending_import *pending_import = userdata;
    struct image *image = image_named(pending_import->reference);
    if (failure && image && image->id == pending_import->id)
        image_mark_failed(image, failure->text);
    list_remove(&pending_import->link);
    artifact_release(pending_import->id);
    close_fd(&pending_import->input);
    close_fd(&pending_import->upload);
    json_decref(pending_import->order);
    json_decref(pending_import->manifest);
    free(pending_import->reference);
    free(pending_import->actor);
}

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

/* NULL, having freed the pending import, if it has been deleted. */
static const struct image *image_of(struct pending_import *pending_import) {
    const struct image *image = image_named(pending_import->reference);
    if (image && image->id == pending_import->id)
        return image;
    free_pending_import(pending_import, NULL, NULL);
    return NULL;
}

static void on_uploaded(void *userdata, const struct failure *failure) {
    struct pending_import *pending_import = userdata;
    const struct image *image = image_of(pending_import);
    if (!image)
        return;
    json_t *manifest = json_copy(failure ? image->manifest : pending_import->manifest);
    if (failure) {
        json_object_set_new(manifest, "error", json_repaired_string(failure->text));
        artifact_remove_files(pending_import->id);
    }
    image_update(image, manifest,
                 json_object_get(manifest, "error") ? "image.failed" : "image.imported",
                 pending_import->actor, free_pending_import, pending_import);
}

static void on_imported(void *userdata, json_t *answer, const struct failure *failure) {
    struct pending_import *pending_import = userdata;
    pending_import->import = NULL;
    const struct image *image = image_of(pending_import);
    if (image && failure) {
        on_uploaded(pending_import, failure);
    } else if (image) {
        pending_import->manifest = json_copy(image->manifest);
        take_answer(pending_import->manifest, answer);
        replication_upload(pending_import->id, json_get_string(pending_import->manifest, "digest"),
                           on_uploaded, pending_import);
    }
}

static void on_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct pending_import *pending_import = userdata;
    pending_import->callback(pending_import->userdata, rows, failure);
    pending_import->callback = NULL;
    if (failure)
        free_pending_import(pending_import, NULL, NULL);
    else
        pending_import->import =
            import_begin(pending_import->id, json_incref(pending_import->order),
                         take_fd(&pending_import->input), on_imported, pending_import);
}

/* It takes the place of one that has failed. */
void image_import(const struct image_order *order, query_callback *callback, void *userdata) {
    struct pending_import *pending_import = NEW(struct pending_import);
    int ends[2] = {order->input, -1};
    if (order->awaits_upload)
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    *pending_import = (struct pending_import){.reference = copy_string(order->reference),
                                              .actor = copy_string(order->actor),
                                              .id = artifact_new(),
                                              .order = order->order,
                                              .input = ends[0],
                                              .upload = ends[1],
                                              .callback = callback,
                                              .userdata = userdata};
    list_append(&pending_imports, &pending_import->link);
    json_object_update_new(order->manifest, json_pack("{s:i, s:I}", "format", IMAGE_FORMAT_VERSION,
                                                      "created", (json_int_t)wall_now()));

    if (shared_is_on())
        json_object_set_new(order->manifest, "host", json_string(isolation_settings()->host));
    shared_put(
        CHANGES({&images_table, order->reference, image_row(pending_import->id, order->manifest)},
                image_ranking(order->reference, false, NULL)),
        image_entry("image.importing", order->actor, order->reference, order->manifest),
        on_recorded, pending_import);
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
        if (equal(pending_import->reference, reference) && pending_import->callback)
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
