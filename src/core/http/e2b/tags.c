#include "core/http/e2b/tags.h"

#include "core/http/e2b/adapt.h"
#include "core/http/e2b/snapshots.h"
#include "core/http/e2b/template_list.h"
#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/v1/sessions.h"
#include "core/image/images.h"
#include "core/image/own_images.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define VERSION_TAGS_MAX 100

const struct field e2b_tag_fields[] = {
    {"target", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"name", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"tags", FIELD_LIST, 1, TAGS_BYTES_MAX},
    {0},
};

bool e2b_check_tags(struct request *request, json_t *tags) {
    bool is_fit = json_array_size(tags) > 0 && json_array_size(tags) <= VERSION_TAGS_MAX;
    for (size_t i = 0; i < json_array_size(tags) && is_fit; i++) {
        AUTO_FREE char *tag = lower_case(copy_string(json_string_value(json_array_get(tags, i))));
        is_fit = *tag && has_only(tag, IMAGE_NAME_CHARS);
        json_array_set_new(tags, i, json_string(tag));
    }
    if (!is_fit)
        refuse(request, INVALID_REQUEST, "give 1 to %d tags, of letters, digits and \"-_.\"",
               VERSION_TAGS_MAX);
    return is_fit;
}

/* From each version of that name but `spared`. The list of images may change during a wait. */
WAITS static int remove_tags(const char *name, const struct image *spared, const json_t *tags,
                             const char *actor, struct failure *failure) {
    AUTO_JSON json_t *references = json_array();
    for (size_t i = 0; image_at(i); i++)
        if (equal(image_at(i)->name, name) && image_at(i) != spared)
            json_array_append_new(references, json_string(image_at(i)->reference));
    for (size_t i = 0; i < json_array_size(references); i++) {
        const struct image *image = image_named(json_string_value(json_array_get(references, i)));
        if (image &&
            (image_set_tags(image, tags, false, actor, failure) < 0 ||
             (!spared && json_lists(tags, DEFAULT_TAG) && image->rank != RANK_UNPUBLISHED &&
              AWAIT(NULL, failure, image_publish, image, false, NULL, actor) < 0)))
            return failure->error;
    }
    return 0;
}

int e2b_assign_tags(const struct image *image, const json_t *tags, const char *actor,
                    struct failure *failure) {
    int result = image_set_tags(image, tags, true, actor, failure);
    if (result == 0 && json_lists(tags, DEFAULT_TAG))
        result = AWAIT(NULL, failure, image_publish, image, true, NULL, actor);
    return result ?: remove_tags(image->name, image, tags, actor, failure);
}

void e2b_post_tags(struct request *request) {
    const struct tenant *tenant = e2b_tenant(request);
    json_t *tags = json_object_get(request->body, "tags");
    if (!tenant || !spend_audit(request) || !e2b_check_tags(request, tags))
        return;
    const struct image *image;
    struct failure failure;
    json_t *problem =
        e2b_find_image(tenant, json_get_string(request->body, "target") ?: "", &image);
    if (problem)
        reply_problem(request, problem);
    else if (!image_is_own(tenant, image))
        refuse(request, FORBIDDEN, "%s is not the tenant's own", image->reference);
    else if (json_object_size(json_object_get(image->manifest, "tags")) >= VERSION_TAGS_MAX)
        refuse(request, TOO_LARGE, "a build may have %d tags", VERSION_TAGS_MAX);
    else if (e2b_assign_tags(image, tags, request->token->id, &failure) < 0)
        reply_problem(request, problem_from_host(&failure));
    else
        reply_json(request, 201, json_pack("{s:s, s:O}", "buildID", image->version, "tags", tags));
}

void e2b_delete_tags(struct request *request) {
    AUTO_FREE char *name = e2b_template_name(request, json_get_string(request->body, "name") ?: "");
    json_t *tags = json_object_get(request->body, "tags");
    struct failure failure;
    if (!name || !spend_audit(request) || !e2b_check_tags(request, tags))
        return;
    if (remove_tags(name, NULL, tags, request->token->id, &failure) < 0)
        reply_problem(request, problem_from_host(&failure));
    else
        reply_empty(request, 204);
}

void e2b_list_tags(struct request *request) {
    AUTO_FREE char *name = e2b_template_name(request, request->parameters[0]);
    if (!name)
        return;
    json_t *items = json_array(), *time;
    const char *tag;
    const struct image *image;
    for (size_t i = 0; (image = image_at(i)); i++)
        json_object_foreach (
            equal(image->name, name) ? json_object_get(image->manifest, "tags") : NULL, tag, time)
            if (image_tagged(name, tag) == image)
                json_array_append_new(items,
                                      json_pack("{s:s, s:s, s:s}", "tag", tag, "buildID",
                                                image->version, "createdAt",
                                                format_exact_time(json_integer_value(time)).text));
    reply_json(request, 200, items);
}
