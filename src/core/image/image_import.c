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

struct arrival {
    struct link link;
    char *reference, *actor;
    uint64_t id;
    json_t *order, *manifest;
    int input, upload;
    struct import *import;
    query_callback *callback;
    void *userdata;
};

static struct link arrivals = LIST_INITIALIZER(arrivals);

static void free_arrival(void *userdata, json_t *rows, const struct failure *failure) {
    AUTO_FREE struct arrival *arrival = userdata;
    struct image *image = image_named(arrival->reference);
    if (failure && image && image->id == arrival->id)
        image_mark_failed(image, failure->text);
    list_remove(&arrival->link);
    parcel_release(arrival->id);
    close_fd(&arrival->input);
    close_fd(&arrival->upload);
    json_decref(arrival->order);
    json_decref(arrival->manifest);
    free(arrival->reference);
    free(arrival->actor);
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

/* NULL, having freed the arrival, if it has been deleted. */
static const struct image *image_of(struct arrival *arrival) {
    const struct image *image = image_named(arrival->reference);
    if (image && image->id == arrival->id)
        return image;
    free_arrival(arrival, NULL, NULL);
    return NULL;
}

static void on_shipped(void *userdata, const struct failure *failure) {
    struct arrival *arrival = userdata;
    const struct image *image = image_of(arrival);
    if (!image)
        return;
    json_t *manifest = json_copy(failure ? image->manifest : arrival->manifest);
    if (failure) {
        json_object_set_new(manifest, "error", json_repaired_string(failure->text));
        parcel_remove_files(arrival->id);
    }
    image_update(image, manifest,
                 json_object_get(manifest, "error") ? "image.failed" : "image.imported",
                 arrival->actor, free_arrival, arrival);
}

static void on_imported(void *userdata, json_t *answer, const struct failure *failure) {
    struct arrival *arrival = userdata;
    arrival->import = NULL;
    const struct image *image = image_of(arrival);
    if (image && failure) {
        on_shipped(arrival, failure);
    } else if (image) {
        arrival->manifest = json_copy(image->manifest);
        take_answer(arrival->manifest, answer);
        cargo_ship(arrival->id, json_get_string(arrival->manifest, "digest"), on_shipped, arrival);
    }
}

static void on_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct arrival *arrival = userdata;
    arrival->callback(arrival->userdata, rows, failure);
    arrival->callback = NULL;
    if (failure)
        free_arrival(arrival, NULL, NULL);
    else
        arrival->import = import_begin(arrival->id, json_incref(arrival->order),
                                       take_fd(&arrival->input), on_imported, arrival);
}

/* It takes the place of one that has failed. */
void image_import(const struct image_order *order, query_callback *callback, void *userdata) {
    struct arrival *arrival = NEW(struct arrival);
    int ends[2] = {order->input, -1};
    if (order->awaits_upload)
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    *arrival = (struct arrival){.reference = copy_string(order->reference),
                                .actor = copy_string(order->actor),
                                .id = parcel_new(),
                                .order = order->order,
                                .input = ends[0],
                                .upload = ends[1],
                                .callback = callback,
                                .userdata = userdata};
    list_append(&arrivals, &arrival->link);
    json_object_update_new(order->manifest, json_pack("{s:i, s:I}", "format", IMAGE_FORMAT_VERSION,
                                                      "created", (json_int_t)wall_now()));

    if (shared_is_on())
        json_object_set_new(order->manifest, "host", json_string(isolation_settings()->host));
    shared_put(CHANGES({&images_table, order->reference, image_row(arrival->id, order->manifest)},
                       image_ranking(order->reference, false, NULL)),
               image_entry("image.importing", order->actor, order->reference, order->manifest),
               on_recorded, arrival);
}

bool image_is_arriving(uint64_t id) {
    LIST_FOR_EACH (struct arrival, arrival, &arrivals, link)
        if (arrival->id == id)
            return true;
    return false;
}

void images_own_up(void) {
    const struct image *image;
    for (size_t i = 0; (image = image_at(i)); i++) {
        if (image->digest || image_is_arriving(image->id) ||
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
    LIST_FOR_EACH (struct arrival, arrival, &arrivals, link)
        if (equal(arrival->reference, reference) && arrival->callback)
            return true;
    return image && !equal(image_state(image), "failed");
}

static struct arrival *arrival_of(uint64_t id) {
    LIST_FOR_EACH (struct arrival, arrival, &arrivals, link)
        if (arrival->id == id && arrival->import)
            return arrival;
    return NULL;
}

int image_take_upload(const struct image *image) {
    struct arrival *arrival = arrival_of(image->id);
    return arrival ? take_fd(&arrival->upload) : -1;
}

void image_cancel_import(uint64_t id, const char *why) {
    if (arrival_of(id))
        import_cancel(arrival_of(id)->import, why);
}
