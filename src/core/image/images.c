#include "core/image/images.h"

#include "core/image/artifacts.h"
#include "core/image/image_rows.h"
#include "core/image/replication.h"
#include "core/sandbox/isolation.h"
#include "lib/log.h"
#include "lib/text.h"

static const struct library_settings *settings;
static void (*on_changed)(void);

const struct library_settings *library_settings(void) {
    return settings;
}

const char *image_state(const struct image *image) {
    return image->is_ready                             ? "ready"
           : json_object_get(image->manifest, "error") ? "failed"
                                                       : "importing";
}

bool image_is_on_its_way(const struct image *image) {
    return image->digest && equal(image_state(image), "importing");
}

bool image_is_held(const struct image *image) {
    return !image->is_ready && json_array_size(json_object_get(image->manifest, "findings")) > 0;
}

void image_mark_failed(struct image *image, const char *why) {
    image->is_ready = false;
    json_object_set_new(image->manifest, "error", json_repaired_string(why));
}

/* In a fleet, it is importing until its files are here. */
static void adopt_manifest(struct image *image, json_t *manifest) {
    struct failure failure;
    const char *digest = json_get_string(manifest, "digest");
    bool is_whole =
        digest && replication_expect(image->id, digest) && !json_object_get(manifest, "error");
    if (image_adopt(image, manifest, is_whole ? artifact_path(image->id).text : NULL, &failure) < 0)
        image_mark_failed(image, failure.text);
    else if (is_whole && isolation->needs_unpacked_images && !image->has_tree)
        image_mark_failed(image, "it was imported for KVM. Import it again");
}

void image_note_staged(uint64_t id) {
    for (size_t i = 0; image_at(i); i++) {
        AUTO_JSON json_t *manifest = json_incref(image_at(i)->manifest);
        if (image_at(i)->id == id)
            adopt_manifest(image_at(i), manifest);
    }
    on_changed();
}

/* The files of one whose name a built-in image has taken are kept, for when that has gone. */
static void adopt_image(const json_t *row) {
    const char *reference = json_get_string(row, "reference");
    uint64_t id = json_get_integer(row, "id");
    struct image *image = image_named(reference);
    if (!image || image->id != id)
        artifact_hold(id);
    if (image && image->id != id) {
        log_warning("the imported image %s is hidden by a built-in one", reference);
        return;
    }
    image = image ?: image_add(reference, id);
    image->last_used = MAX(image->last_used, (uint64_t)json_get_integer(row, "used"));

    AUTO_JSON json_t *manifest = json_get_parsed(row, "manifest");
    adopt_manifest(image, manifest);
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
            artifact_release_image(image);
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
    for (size_t i = 0; image_at(i) && !shared_is_on(); i++)
        if (equal(image_state(image_at(i)), "importing"))
            image_mark_failed(image_at(i), IMPORT_CUT_SHORT);
    on_changed = changed;
    return 0;
}

/* In one step with their ranks, so that a version that was withdrawn is never current. */
static void add_built_in(json_t *publications) {
    struct failure failure;
    if (isolation_add_images(&failure) < 0)
        log_error("a new image is left out: %s", failure.text);
    adopt_rows(publications);
}

int library_rescan(struct failure *failure) {
    struct transaction *transaction = transaction_new();
    transaction_add_watched(transaction, "SELECT * FROM publications", NULL, add_built_in);
    return transaction_commit_and_wait(transaction, NULL, failure);
}

struct audit_entry image_entry(const char *kind, const char *actor, const char *reference,
                               const json_t *manifest) {
    json_t *details = json_pack("{s:s}", "image", reference);
    json_copy_members(details, manifest, "source digest error findings tags");
    return (struct audit_entry){kind, actor, json_get_string(manifest, "tenant"),
                                .details = details};
}

/* On one host, only the start of an import makes a row, so the end of one that has been deleted
 * changes nothing. A fleet sees to that itself. */
static void apply_image(struct transaction *transaction, const char *reference, const json_t *row) {
    json_t *manifest = json_object_get(row, "manifest");
    json_int_t id = json_get_integer(row, "id");
    bool replaces = shared_is_on() ||
                    (!json_object_get(manifest, "digest") && !json_object_get(manifest, "error"));
    if (replaces)
        transaction_add_watched(
            transaction, "DELETE FROM images WHERE reference = ? AND id != ? RETURNING reference",
            json_pack("[s, I]", reference, id), adopt_rows);
    if (row)
        transaction_add_watched(
            transaction,
            "INSERT INTO images SELECT ?1, ?2, ?3, ?4 WHERE ?5 OR EXISTS (SELECT 1 FROM images "
            "WHERE id = ?2)"
            " ON CONFLICT DO UPDATE SET manifest = ?3 RETURNING *",
            json_pack("[s, I, O, I, i]", reference, id, manifest, (json_int_t)wall_now(), replaces),
            adopt_rows);
}

json_t *image_row(uint64_t id, json_t *manifest) {
    return json_pack("{s:I, s:o}", "id", (json_int_t)id, "manifest", manifest);
}

static json_t *export_images(void) {
    json_t *rows = json_object();
    for (size_t i = 0; image_at(i); i++)
        if (image_at(i)->id)
            json_object_set_new(rows, image_at(i)->reference,
                                image_row(image_at(i)->id, json_copy(image_at(i)->manifest)));
    return rows;
}

const struct shared_table images_table = {"images", apply_image, export_images};

/* A row has a "rank", which is null for the next, and perhaps others for some "zones". */
static void apply_rank(struct transaction *transaction, const char *reference, const json_t *row) {
    json_t *rank = json_object_get(json_object_get(row, "zones"), shared_zone())
                       ?: json_object_get(row, "rank");
    if (!row)
        transaction_add(transaction, "DELETE FROM publications WHERE reference = ?",
                        json_pack("[s]", reference));
    else
        transaction_add_watched(
            transaction,
            "INSERT OR REPLACE INTO publications VALUES (?, coalesce(?,"
            " (SELECT max(coalesce(max(rank), 0), 0) + 1 FROM publications))) RETURNING *",
            json_pack("[s, O?]", reference, rank), adopt_rows);
}

static json_t *export_ranks(void) {
    json_t *rows = json_object();
    for (size_t i = 0; image_at(i); i++)
        if (image_at(i)->rank != 0)
            json_object_set_new(rows, image_at(i)->reference,
                                json_pack("{s:I}", "rank", (json_int_t)image_at(i)->rank));
    return rows;
}

const struct shared_table publications_table = {"publications", apply_rank, export_ranks,
                                                shared_is_never_news};

struct shared_change image_ranking(const char *reference, bool is_published, const char *zone) {
    json_t *rank = is_published ? shared_number() : json_integer(RANK_UNPUBLISHED);
    json_t *row = zone ? shared_get(&publications_table, reference) ?: json_pack("{s:i}", "rank", 0)
                       : json_object();
    AUTO_JSON json_t *change =
        zone ? json_pack("{s:{s:o}}", "zones", zone, rank) : json_pack("{s:o}", "rank", rank);
    json_object_update_recursive(row, change);
    return (struct shared_change){&publications_table, reference, row};
}

void image_update(const struct image *image, json_t *manifest, const char *kind, const char *actor,
                  query_callback *callback, void *userdata) {
    bool publishes = !json_object_get(manifest, "error") && json_get_bool(manifest, "publish");
    shared_put(CHANGES({&images_table, image->reference, image_row(image->id, manifest)},
                       publishes ? image_ranking(image->reference, true, NULL)
                                 : (struct shared_change){0}),
               image_entry(kind, actor, image->reference, manifest), callback, userdata);
}

void image_waive(const struct image *image, const char *actor, query_callback *callback,
                 void *userdata) {
    json_t *manifest = json_copy(image->manifest);
    json_object_del(manifest, "error");
    json_object_set_new(manifest, "waived_by", json_string(actor));
    image_update(image, manifest, "image.waived", actor, callback, userdata);
}

void image_publish(const struct image *image, bool is_published, const char *zone,
                   const char *actor, query_callback *callback, void *userdata) {
    struct audit_entry entry = image_entry(is_published ? "image.published" : "image.withdrawn",
                                           actor, image->reference, image->manifest);
    json_object_set_new(entry.details, "zone", json_string(zone));
    shared_put(CHANGES(image_ranking(image->reference, is_published, zone)), entry, callback,
               userdata);
}

void image_note_use(const struct image *image) {
    struct image *entry = image->id ? image_named(image->reference) : NULL;
    if (entry)
        entry->last_used = wall_now();
}
