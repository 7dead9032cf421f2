#include "library/images.h"

#include <sys/socket.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "isolation/sandbox.h"
#include "library/import.h"
#include "library/parcels.h"
#include "mayfly/importer_protocol.h"
#include "store/audit.h"

#define DAY (24 * HOUR)

struct arrival {
    struct link link;
    char *reference, *actor;
    uint64_t id;
    json_t *order;
    int input, upload;
    struct import *import;
    query_callback *callback;
    void *userdata;
};

static const struct library_settings *settings;
static void (*on_changed)(void);
static struct link arrivals = LIST_INITIALIZER(arrivals);

const char *image_state(const struct image *image) {
    return image->is_ready                             ? "ready"
           : json_object_get(image->manifest, "error") ? "failed"
                                                       : "importing";
}

bool image_is_held(const struct image *image) {
    return !image->is_ready && json_array_size(json_object_get(image->manifest, "findings")) > 0;
}

static void mark_failed(struct image *image, const char *why) {
    image->is_ready = false;
    json_object_set_new(image->manifest, "error", json_repaired_string(why));
}

/* The files of one whose name a built-in image has taken are kept, for when that has gone. */
static void adopt_image(const json_t *row) {
    const char *reference = json_get_string(row, "reference");
    uint64_t id = json_get_integer(row, "id");
    struct image *image = image_named(reference);
    if (!image || image->id != id)
        parcel_hold(id);
    if (image && image->id != id) {
        log_warning("the imported image %s is hidden by a built-in one", reference);
        return;
    }
    image = image ?: image_add(reference, id);
    image->last_used = MAX(image->last_used, (uint64_t)json_get_integer(row, "used"));

    struct failure failure;
    AUTO_JSON json_t *manifest = json_get_parsed(row, "manifest");
    bool is_whole = json_object_get(manifest, "digest") && !json_object_get(manifest, "error");
    if (image_adopt(image, manifest, is_whole ? parcel_path(id).text : NULL, &failure) < 0)
        mark_failed(image, failure.text);
    else if (is_whole && isolation_needs_trees() && !image->has_tree)
        mark_failed(image, "it was imported for KVM. Import it again");
}

/* A row is an image's, a publication's, or with only its reference a deletion's. */
static void adopt_rows(json_t *rows) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        struct image *image = image_named(json_get_string(row, "reference"));
        if (json_object_get(row, "manifest")) {
            adopt_image(row);
        } else if (image && json_object_get(row, "rank")) {
            image->rank = json_get_integer(row, "rank");
        } else if (image && image->id) {
            image_remove(image);
            isolation_forget_image(image);
            parcel_release_image(image);
        }
    }
    if (on_changed)
        on_changed();
}

int library_load(const struct library_settings *given, void (*changed)(void),
                 struct failure *failure) {
    static const char *const queries[] = {"SELECT * FROM images", "SELECT * FROM publications"};
    settings = given;
    for (size_t i = 0; i < ARRAY_SIZE(queries); i++) {
        AUTO_JSON json_t *rows = database_query_now(queries[i], NULL, failure);
        if (!rows)
            return failure->error;
        adopt_rows(rows);
    }
    for (size_t i = 0; image_at(i); i++)
        if (equal(image_state(image_at(i)), "importing"))
            mark_failed(image_at(i), "the daemon stopped during the import");
    on_changed = changed;
    return 0;
}

static void add_record(struct transaction *transaction, const char *kind, const char *actor,
                       const char *reference, const json_t *manifest) {
    static const char *const told[] = {"source", "digest", "error", "findings"};
    json_t *details = json_pack("{s:s}", "image", reference);
    for (size_t i = 0; i < ARRAY_SIZE(told); i++)
        json_object_set(details, told[i], json_object_get(manifest, told[i]));
    audit_add(transaction, (struct audit_entry){kind, actor, json_get_string(manifest, "tenant"),
                                                .details = details});
}

static void add_rank(struct transaction *transaction, const char *reference, bool is_published) {
    transaction_add_watched(transaction,
                            "INSERT OR REPLACE INTO publications VALUES"
                            " (?, iif(?, (SELECT max(coalesce(max(rank), 0), 0) + 1 FROM "
                            "publications), -1)) RETURNING *",
                            json_pack("[s, i]", reference, is_published), adopt_rows);
}

/* Takes the manifest. It changes nothing if the image has been deleted meanwhile. */
static void update(const struct image *image, json_t *manifest, const char *kind, const char *actor,
                   query_callback *callback, void *userdata) {
    struct transaction *transaction = transaction_new_durable();
    add_record(transaction, kind, actor, image->reference, manifest);
    if (!json_object_get(manifest, "error") && json_get_bool(manifest, "publish"))
        add_rank(transaction, image->reference, true);
    transaction_add_watched(transaction, "UPDATE images SET manifest = ? WHERE id = ? RETURNING *",
                            json_pack("[o, I]", manifest, (json_int_t)image->id), adopt_rows);
    transaction_commit(transaction, callback, userdata);
}

static void free_arrival(void *userdata, json_t *rows, const struct failure *failure) {
    AUTO_FREE struct arrival *arrival = userdata;
    struct image *image = image_named(arrival->reference);
    if (failure && image && image->id == arrival->id)
        mark_failed(image, failure->text);
    list_remove(&arrival->link);
    parcel_release(arrival->id);
    close_fd(&arrival->input);
    close_fd(&arrival->upload);
    json_decref(arrival->order);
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

static void on_imported(void *userdata, json_t *answer, const struct failure *failure) {
    struct arrival *arrival = userdata;
    const struct image *image = image_named(arrival->reference);
    arrival->import = NULL;
    if (!image || image->id != arrival->id) {
        free_arrival(arrival, NULL, NULL);
        return;
    }
    json_t *manifest = json_copy(image->manifest);
    if (failure) {
        json_object_set_new(manifest, "error", json_repaired_string(failure->text));
        parcel_remove_files(arrival->id);
    } else {
        take_answer(manifest, answer);
    }
    update(image, manifest, json_object_get(manifest, "error") ? "image.failed" : "image.imported",
           arrival->actor, free_arrival, arrival);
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

    struct transaction *transaction = transaction_new_durable();
    add_record(transaction, "image.importing", order->actor, order->reference, order->manifest);
    transaction_add_watched(transaction,
                            "DELETE FROM images WHERE reference = ? RETURNING reference",
                            json_pack("[s]", order->reference), adopt_rows);
    transaction_add_watched(transaction, "INSERT INTO images VALUES (?, ?, ?, ?) RETURNING *",
                            json_pack("[s, I, o, I]", order->reference, (json_int_t)arrival->id,
                                      order->manifest, (json_int_t)wall_now()),
                            adopt_rows);
    add_rank(transaction, order->reference, false);
    transaction_commit(transaction, on_recorded, arrival);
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

void image_waive(const struct image *image, const char *actor, query_callback *callback,
                 void *userdata) {
    json_t *manifest = json_copy(image->manifest);
    json_object_del(manifest, "error");
    json_object_set_new(manifest, "waived_by", json_string(actor));
    update(image, manifest, "image.waived", actor, callback, userdata);
}

void image_publish(const struct image *image, bool is_published, const char *actor,
                   query_callback *callback, void *userdata) {
    struct transaction *transaction = transaction_new_durable();
    add_record(transaction, is_published ? "image.published" : "image.withdrawn", actor,
               image->reference, image->manifest);
    add_rank(transaction, image->reference, is_published);
    transaction_commit(transaction, callback, userdata);
}

void image_delete(const struct image *image, const char *actor, query_callback *callback,
                  void *userdata) {
    image_cancel_import(image->id, "the image was deleted");
    struct transaction *transaction = transaction_new_durable();
    add_record(transaction, "image.deleted", actor, image->reference, image->manifest);
    transaction_add(
        transaction,
        "DELETE FROM publications WHERE reference IN (SELECT reference FROM images WHERE id = ?)",
        json_pack("[I]", (json_int_t)image->id));
    transaction_add_watched(transaction, "DELETE FROM images WHERE id = ? RETURNING reference",
                            json_pack("[I]", (json_int_t)image->id), adopt_rows);
    transaction_commit(transaction, callback, userdata);
}

void image_note_use(const struct image *image) {
    struct image *entry = image->id ? image_named(image->reference) : NULL;
    if (entry)
        entry->last_used = wall_now();
}

static bool has_lost_its_tenant(const struct image *image) {
    const char *name = json_get_string(image->manifest, "tenant");
    const struct tenant *tenant = name ? tenant_find(name) : NULL;
    return name &&
           (!tenant || tenant->number != json_get_integer(image->manifest, "tenant_number"));
}

/* Being current counts as use, so that there is always time to roll back. */
void images_collect(void) {
    struct transaction *transaction = transaction_new();
    struct image *image;
    for (size_t i = 0; (image = image_at(i)); i++) {
        if (!image->id)
            continue;
        if (!image->digest && !arrival_of(image->id) && json_object_get(image->manifest, "error"))
            parcel_remove_files(image->id);
        if (image_is_current(image) || arrival_of(image->id) || parcel_is_in_use(image->id))
            image->last_used = wall_now();
        uint64_t now = cautious_now();
        double unused_days = (double)(now - MIN(image->last_used, now)) / DAY;
        if (has_lost_its_tenant(image) ||
            (settings->keep_unused_days > 0 && unused_days > settings->keep_unused_days))
            image_delete(image, ACTOR_SYSTEM, NULL, NULL);
        else
            transaction_add(
                transaction, "UPDATE images SET used = ? WHERE id = ?",
                json_pack("[I, I]", (json_int_t)image->last_used, (json_int_t)image->id));
    }
    transaction_commit(transaction, NULL, NULL);
}
