#include "core/image/own_images.h"

#include "core/image/image_rows.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

char *own_image_name(const struct tenant *tenant, const char *given) {
    AUTO_FREE char *name = lower_case(copy_string(given)),
                   *prefix = format_string("%s" OWNER_MARK, tenant->name);
    return format_string("%s%s", prefix, after_prefix(name, prefix) ?: name);
}

bool image_is_own(const struct tenant *tenant, const struct image *image) {
    return strstr(image->name, OWNER_MARK) &&
           json_get_integer(image->manifest, "tenant_number") == tenant->number;
}

int64_t own_images_bytes(const struct tenant *tenant) {
    int64_t bytes = 0;
    for (size_t i = 0; image_at(i); i++)
        if (image_is_own(tenant, image_at(i)))
            bytes += json_get_integer(image_at(i)->manifest, "bytes");
    return bytes;
}

int64_t own_images_room(const struct tenant *tenant) {
    return (int64_t)json_get_number(tenant->policy, "image_bytes", IMAGE_BYTES_DEFAULT) -
           own_images_bytes(tenant);
}

static int64_t tagged_at(const struct image *image, const char *tag) {
    return image ? json_get_integer(json_object_get(image->manifest, "tags"), tag) : 0;
}

const struct image *image_tagged(const char *name, const char *tag) {
    const struct image *found = NULL;
    for (size_t i = 0; image_at(i); i++)
        if (equal(image_at(i)->name, name) && tagged_at(image_at(i), tag) > tagged_at(found, tag))
            found = image_at(i);
    return found;
}

int image_set_tags(const struct image *image, const json_t *tags, bool is_given, const char *actor,
                   struct failure *failure) {
    json_t *manifest = json_deep_copy(image->manifest);
    json_object_update_missing_new(manifest, json_pack("{s:{}}", "tags"));
    json_t *own = json_object_get(manifest, "tags");
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const char *tag = json_string_value(json_array_get(tags, i));
        if (is_given)
            json_object_set_new(own, tag, json_integer((json_int_t)wall_now()));
        else
            json_object_del(own, tag);
    }
    if (json_equal(manifest, image->manifest) ||
        (!json_object_size(own) && !json_object_get(image->manifest, "tags"))) {
        json_decref(manifest);
        return 0;
    }
    /* That asked for it once, at its import. */
    json_object_del(manifest, "publish");
    return AWAIT(NULL, failure, image_update, image, manifest, "image.tagged", actor);
}
