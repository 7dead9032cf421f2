#include "core/image/image_removal.h"

#include "core/image/artifacts.h"
#include "core/image/image_import.h"
#include "core/image/image_rows.h"
#include "core/image/images.h"

void image_delete(const struct image *image, const char *actor, query_callback *callback,
                  void *userdata) {
    image_cancel_import(image->id, "the image was deleted");
    shared_put(CHANGES({&images_table, image->reference}, {&publications_table, image->reference}),
               image_entry("image.deleted", actor, image->reference, image->manifest), callback,
               userdata);
}

static bool has_lost_its_tenant(const struct image *image) {
    const char *name = json_get_string(image->manifest, "tenant");
    const struct tenant *tenant = name ? tenant_find(name) : NULL;
    return name &&
           (!tenant || tenant->number != json_get_integer(image->manifest, "tenant_number"));
}

static bool is_kept(const struct image *image) {
    return image_is_current(image) ||
           json_object_size(json_object_get(image->manifest, "tags")) > 0;
}

static bool is_long_unused(uint64_t last_used) {
    uint64_t now = cautious_now();
    return library_settings()->keep_unused_days > 0 &&
           (double)(now - MIN(last_used, now)) / DAY > library_settings()->keep_unused_days;
}

void images_add_uses(json_t *uses) {
    for (size_t i = 0; image_at(i); i++)
        if (image_at(i)->id)
            json_object_set_new(uses, artifact_name(image_at(i)->id).text,
                                json_integer((json_int_t)image_at(i)->last_used));
}

void images_collect_unused(const json_t *uses) {
    for (size_t i = 0; image_at(i); i++)
        if (image_at(i)->id && !is_kept(image_at(i)) &&
            is_long_unused(
                MAX(image_at(i)->last_used,
                    (uint64_t)json_get_integer(uses, artifact_name(image_at(i)->id).text))))
            image_delete(image_at(i), ACTOR_SYSTEM, NULL, NULL);
}

/* Being current counts as use, so that there is always time to roll back. */
void images_collect(void) {
    struct transaction *transaction = transaction_new();
    struct image *image;
    for (size_t i = 0; (image = image_at(i)); i++) {
        if (!image->id)
            continue;
        if (!image->digest && !image_is_importing(image->id) &&
            json_object_get(image->manifest, "error"))
            artifact_remove_files(image->id);
        if (is_kept(image) || image_is_importing(image->id) || artifact_is_in_use(image->id))
            image->last_used = wall_now();
        if (has_lost_its_tenant(image) || (!shared_is_on() && is_long_unused(image->last_used)))
            image_delete(image, ACTOR_SYSTEM, NULL, NULL);
        else
            transaction_add(
                transaction, "UPDATE images SET used = ? WHERE id = ?",
                json_pack("[I, I]", (json_int_t)image->last_used, (json_int_t)image->id));
    }
    transaction_add(transaction,
                    "DELETE FROM build_logs WHERE image NOT IN (SELECT id FROM images)", NULL);
    transaction_commit(transaction, NULL, NULL);
}
