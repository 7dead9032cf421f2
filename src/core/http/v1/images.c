#include "core/http/v1/images.h"

#include "core/db/shared.h"
#include "core/http/server/body_pump.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/image_source.h"
#include "core/http/v1/policy.h"
#include "core/http/v1/sessions.h"
#include "core/image/image_import.h"
#include "core/image/image_removal.h"
#include "core/image/images.h"
#include "core/image/importer.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/fleet/members.h"
#include "lib/text.h"

#define IMAGES_MAX 10000
#define SETTING_BYTES_MAX (16 * KIB)

static const struct field cell_fields[] = {
    {"preload", FIELD_STRING, 0, SETTING_BYTES_MAX},
    {"exercise", FIELD_STRING, 0, SETTING_BYTES_MAX},
    {0},
};

static const struct field interpreter_fields[] = {
    {"python", FIELD_OBJECT, .members = cell_fields},
    {"javascript", FIELD_OBJECT, .members = cell_fields},
    {"r", FIELD_OBJECT, .members = cell_fields},
    {0},
};

const struct field image_fields[] = {
    {"name", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"version", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"source", FIELD_STRING, 1, PATH_BYTES_MAX},
    {"credentials", FIELD_STRING, 1, SETTING_BYTES_MAX},
    {"insecure", FIELD_BOOLEAN},
    {"tenant", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"user", FIELD_STRING, 1, USER_BYTES_MAX},
    {"cwd", FIELD_STRING, 1, PATH_BYTES_MAX},
    {"env", FIELD_MAP, 0, SETTING_BYTES_MAX},
    {"warm_up", FIELD_STRING, 1, SETTING_BYTES_MAX},
    {"interpreters", FIELD_OBJECT, .members = interpreter_fields},
    {"start", FIELD_STRING, 1, SETTING_BYTES_MAX},
    {"ready", FIELD_STRING, 1, SETTING_BYTES_MAX},
    {"build_cache", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"dry_run", FIELD_BOOLEAN},
    {"pool", FIELD_BOOLEAN},
    {"publish", FIELD_BOOLEAN},
    {0},
};

static void copy_members(json_t *to, const json_t *from, const char *names) {
    AUTO_FREE char *copy = copy_string(names);
    for (char *rest = copy, *name; (name = strsep(&rest, " "));)
        json_object_set(to, name, json_object_get(from, name));
}

static json_t *describe(const struct image *image) {
    json_t *description =
        json_pack("{s:s, s:s, s:s?, s:I, s:s, s:b, s:b, s:s?}", "name", image->name, "version",
                  image->version, "digest", image->digest, "bytes", (json_int_t)image->bytes,
                  "state", image_state(image), "current", image_is_current(image), "built_in",
                  !image->id, "tenant", json_get_string(image->manifest, "tenant"));
    copy_members(description, image->manifest, "error");
    return description;
}

static void reply_image(struct request *request, unsigned status, const struct image *image) {
    json_t *description = describe(image);
    copy_members(
        description, image->manifest,
        "source user cwd env warm_up interpreters start ready build_cache pool findings waived_by");
    if (image->id)
        json_object_set_new(
            description, "created_at",
            json_string(format_time(json_get_integer(image->manifest, "created")).text));
    reply_json(request, status, description);
}

static bool token_has_image(const struct token *token, const struct image *image) {
    const char *name;
    json_t *number;
    json_object_foreach (token->tenants, name, number)
        if (token_tenant(token, name) && tenant_has_image(token_tenant(token, name), image))
            return true;
    return token->role == ROLE_ADMIN;
}

static json_t *describe_row(const json_t *row) {
    return describe(image_at(json_get_integer(row, "number") - 1));
}

void list_images(struct request *request) {
    struct page page;
    if (!query_page(request, &page))
        return;
    AUTO_JSON json_t *rows = json_array();
    for (uint64_t i = page.after; json_array_size(rows) < page.fetch && image_at(i); i++)
        if (token_has_image(request->token, image_at(i)))
            json_array_append_new(rows, json_pack("{s:I}", "number", (json_int_t)i + 1));
    reply_page(request, rows, describe_row);
}

static bool is_any(const void *owner, const struct image *image) {
    return true;
}

/* A name alone means its current version. */
static const struct image *find_or_refuse(struct request *request) {
    const struct image *image =
        image_named(request->parameters[0]) ?: image_choose(request->parameters[0], is_any, NULL);
    if (!image)
        refuse(request, NOT_FOUND, "there is no image \"%.100s\"", request->parameters[0]);
    return image;
}

void get_image(struct request *request) {
    const struct image *image = find_or_refuse(request);
    if (image)
        reply_image(request, 200, image);
}

static char *reference_of(const json_t *body) {
    return lower_case(format_string("%s@%s", json_get_string(body, "name") ?: "",
                                    json_get_string(body, "version") ?: ""));
}

static void on_importing(void *userdata, json_t *rows, const struct failure *failure) {
    struct request *request = userdata;
    AUTO_FREE char *reference = reference_of(request->body);
    if (failure)
        reply_problem(request, problem_from_host(failure));
    else if (!image_named(reference))
        refuse(request, INVALID_STATE, "%s has been deleted already", reference);
    else
        reply_image(request, 202, image_named(reference));
}

static json_t *check_import(const json_t *body, const char *reference) {
    struct failure failure;
    const char *tenant = json_get_string(body, "tenant"), *cwd = json_get_string(body, "cwd");
    if (!json_object_get(body, "name") || !json_object_get(body, "version") ||
        !json_object_get(body, "source"))
        return problem_new(INVALID_REQUEST,
                           "an image needs a \"name\", a \"version\" and a \"source\"");
    if (strlen(reference) > IMAGE_REFERENCE_MAX || !has_only(reference, IMAGE_NAME_CHARS "@") ||
        *reference == '.' || strchr(reference, '@') != strrchr(reference, '@'))
        return problem_new(
            INVALID_REQUEST,
            "\"name\" and \"version\" are letters, digits and \"-_.\", up to %d together",
            IMAGE_REFERENCE_MAX - 1);
    if (cwd && *cwd != '/')
        return problem_new(INVALID_REQUEST, "\"cwd\" must be absolute");
    if (json_object_get(body, "ready") && !json_object_get(body, "start"))
        return problem_new(INVALID_REQUEST, "\"ready\" goes with \"start\"");
    if (tenant && !tenant_find(tenant))
        return problem_new(NOT_FOUND, "\"tenant\": there is no tenant \"%.80s\"", tenant);
    if (image_is_taken(reference))
        return problem_new(INVALID_STATE,
                           "%s exists, and a version never changes. Give another, or delete it",
                           reference);
    if (image_at(IMAGES_MAX - 1))
        return problem_new(TOO_LARGE, "a host may have %d images", IMAGES_MAX);
    return imports_check_room(&failure) < 0
               ? problem_new(failure.error == -EBUSY ? CAPACITY_UNAVAILABLE : DISK_FULL, "%s",
                             failure.text)
               : NULL;
}

void import_image(struct request *request) {
    const json_t *body = request->body;
    AUTO_FREE char *reference = reference_of(body);
    struct image_order order = {reference, request->token->id, .input = -1};
    json_t *problem = check_import(body, reference);
    if (!problem && json_get_bool(body, "dry_run")) {
        reply_empty(request, 204);
        return;
    }
    if (problem || (problem = plan_image_source(body, &order))) {
        reply_problem(request, problem);
        return;
    }
    const struct tenant *tenant = tenant_find(json_get_string(body, "tenant") ?: "");
    order.manifest = tenant ? json_pack("{s:s, s:I}", "tenant", tenant->name, "tenant_number",
                                        (json_int_t)tenant->number)
                            : json_object();
    json_object_set_new(order.manifest, "publish", json_true());
    copy_members(order.manifest, body,
                 "source warm_up interpreters start ready build_cache pool publish");
    json_object_set_new(order.order, "settings", json_object());
    copy_members(json_object_get(order.order, "settings"), body, "user cwd env");
    image_import(&order, on_importing, request);
}

/* Whether the import took it is for the image's state to say. */
static void on_fed(struct request *request) {
    reply_empty(request, 204);
}

static void on_closed(void *id, bool was_cut_short) {
    if (was_cut_short)
        image_cancel_import(*(uint64_t *)id, "its upload was cut short");
    free(id);
}

void put_image_archive(struct request *request) {
    static const struct body_pump_hooks hooks = {on_fed, on_closed};
    const struct image *image = find_or_refuse(request);
    int socket = image ? image_take_upload(image) : -1;
    if (socket >= 0)
        body_pump_begin(request, socket, &hooks,
                        memcpy(NEW(uint64_t), &image->id, sizeof image->id));
    else if (image)
        refuse(request, INVALID_STATE, "%s is not waiting for an upload%s%s", image->reference,
               json_object_get(image->manifest, "error") ? ": " : "",
               json_get_string(image->manifest, "error") ?: "");
}

void waive_image(struct request *request) {
    const struct image *image = find_or_refuse(request);
    if (image && image_is_held(image))
        image_waive(image, request->token->id, reply_done, request);
    else if (image)
        refuse(request, INVALID_STATE, "no finding holds %s back", image->reference);
}

void publish_image(struct request *request) {
    const struct image *image = find_or_refuse(request);
    AUTO_FREE char *zone = query_string(request, "zone")
                               ? lower_case(copy_string(query_string(request, "zone")))
                               : NULL;
    AUTO_JSON json_t *host_class = json_pack("{s:s*}", "zone", zone);
    if (image && zone && !members_include(host_class))
        refuse(request, INVALID_REQUEST, "\"zone\": no host of a fleet is in \"%.80s\"", zone);
    else if (image && !strchr(request->parameters[0], '@') && image_name_is_shared(image))
        refuse(request, INVALID_REQUEST, "several tenants have a %s, so name the version",
               image->name);
    else if (image && (image->is_ready || image_is_on_its_way(image)))
        image_publish(image, equal(request->method, "POST"), zone, request->token->id, reply_done,
                      request);
    else if (image)
        refuse(request, INVALID_STATE, "%s is not ready", image->reference);
}

void delete_image(struct request *request) {
    const struct image *image = find_or_refuse(request);
    if (image && !strchr(request->parameters[0], '@'))
        refuse(request, INVALID_REQUEST, "name the version to delete, as in %s", image->reference);
    else if (image && !image->id)
        refuse(request, INVALID_STATE,
               "%s is built in. It can be withdrawn, or taken out of images_dir", image->reference);
    else if (image)
        image_delete(image, request->token->id, reply_done, request);
}
