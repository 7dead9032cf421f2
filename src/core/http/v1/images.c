#include "core/http/v1/images.h"

#include "core/db/shared.h"
#include "core/http/server/auth.h"
#include "core/http/server/body_pump.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/build.h"
#include "core/http/v1/image_plan.h"
#include "core/http/v1/network_plan.h"
#include "core/http/v1/policy.h"
#include "core/http/v1/sessions.h"
#include "core/image/image_import.h"
#include "core/image/image_removal.h"
#include "core/image/images.h"
#include "core/image/own_images.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/fleet/members.h"
#include "lib/text.h"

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

static const struct field build_fields[] = {
    {"dockerfile", FIELD_STRING, 1, MIB},
    {"target", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"args", FIELD_MAP, 0, 4 * SETTING_BYTES_MAX},
    {"no_cache", FIELD_BOOLEAN},
    {"allow", FIELD_LIST, 0, HOSTS_BYTES_MAX},
    {"size", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"disk_bytes", FIELD_INTEGER, DISK_BYTES_MIN, VMM_DISK_BYTES_MAX},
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
    {"build", FIELD_OBJECT, .members = build_fields},
    {"cpus", FIELD_INTEGER, 1, VMM_VCPUS_MAX},
    {"memory_mib", FIELD_INTEGER, VMM_MEMORY_MIB_MIN, VMM_MEMORY_MIB_MAX},
    {"dry_run", FIELD_BOOLEAN},
    {"pool", FIELD_BOOLEAN},
    {"publish", FIELD_BOOLEAN},
    {0},
};

static json_t *describe(const struct image *image) {
    json_t *description =
        json_pack("{s:s, s:s, s:s?, s:I, s:s, s:b, s:b, s:s?}", "name", image->name, "version",
                  image->version, "digest", image->digest, "bytes", (json_int_t)image->bytes,
                  "state", image_state(image), "current", image_is_current(image), "built_in",
                  !image->id, "tenant", json_get_string(image->manifest, "tenant"));
    json_copy_members(description, image->manifest, "error");
    return description;
}

static bool token_owns_image(const struct token *token, const struct image *image) {
    const struct tenant *tenant =
        token_tenant(token, json_get_string(image->manifest, "tenant") ?: "");
    return token->role == ROLE_ADMIN || (tenant && image_is_own(tenant, image));
}

static void reply_image(struct request *request, unsigned status, const struct image *image) {
    json_t *description = describe(image);
    json_copy_members(description, image->manifest,
                      "user cwd env warm_up interpreters start ready cpus memory_mib pool");
    if (token_owns_image(request->token, image))
        json_copy_members(description, image->manifest, "source build_cache findings waived_by");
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
    return token_owns_image(token, image);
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

static bool is_tokens(const void *token, const struct image *image) {
    return token_has_image(token, image);
}

static const struct image *find(const struct token *token, const char *name) {
    const struct image *image = image_named(name) ?: image_choose(name, is_tokens, token);
    return image && token_has_image(token, image) ? image : NULL;
}

const struct image *image_for_token(const struct token *token, const char *given) {
    AUTO_JSON json_t *names = token_tenant_names(token);
    const struct tenant *tenant = json_array_size(names) == 1
                                      ? tenant_find(json_string_value(json_array_get(names, 0)))
                                      : NULL;
    AUTO_FREE char *name = copy_string(given);
    /* As Docker and E2B write it. */
    if (strchr(name, ':'))
        *strchr(name, ':') = '@';
    AUTO_FREE char *own = tenant ? own_image_name(tenant, name) : NULL;
    return (own ? find(token, own) : NULL) ?: find(token, name);
}

/* Any route but a GET of the image itself is for its owner. */
static const struct image *find_or_refuse(struct request *request) {
    const struct image *image = image_for_token(request->token, request->parameters[0]);
    if (!image)
        refuse(request, NOT_FOUND, "there is no image \"%.100s\"", request->parameters[0]);
    else if (request->route->handle != get_image && !token_owns_image(request->token, image))
        refuse(request, FORBIDDEN, "%s is not the tenant's own; use an admin's token",
               image->reference);
    return request_is_answered(request) || (request->route->handle != get_image &&
                                            request->route->handle != get_image_log &&
                                            request->tenant && !spend_audit(request))
               ? NULL
               : image;
}

void get_image(struct request *request) {
    const struct image *image = find_or_refuse(request);
    if (image)
        reply_image(request, 200, image);
}

void get_image_log(struct request *request) {
    const struct image *image = find_or_refuse(request);
    uint64_t after = 0;
    json_t *lines = image && query_number(request, "after", 0, INT64_MAX, &after)
                        ? build_lines(request, image, after)
                        : NULL;
    if (lines)
        reply_json(request, 200, json_pack("{s:o}", "items", lines));
}

void image_begin_import(struct request *request, struct tenant *owner, bool is_own,
                        query_callback *callback) {
    AUTO_FREE char *reference = NULL;
    struct image_order order = {.actor = request->token->id, .input = -1};
    json_t *problem = plan_image(request->body, owner, is_own, &reference, &order);
    request_note(request, "reference", json_string(reference));
    if (problem)
        reply_problem(request, problem);
    else if (json_get_bool(request->body, "dry_run"))
        reply_empty(request, 204);
    else
        image_import(&order, callback, request);
}

static void on_importing(void *userdata, json_t *rows, const struct failure *failure) {
    struct request *request = userdata;
    const char *reference = json_get_string(request->notes, "reference");
    if (failure)
        reply_problem(request, problem_from_host(failure));
    else if (!image_named(reference))
        refuse(request, INVALID_STATE, "%s has been deleted already", reference);
    else
        reply_image(request, 202, image_named(reference));
}

void import_image(struct request *request) {
    const char *name = json_get_string(request->body, "tenant");
    bool is_own = request->token->role != ROLE_ADMIN;
    struct tenant *owner = is_own || name ? choose_tenant(request, name) : NULL;
    if (!request_is_answered(request) && (!owner || spend_audit(request)))
        image_begin_import(request, owner, is_own, on_importing);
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

static void on_context(struct request *request, json_t *unused) {
    const struct image *image = image_for_token(request->token, request->parameters[0]);
    if (image && build_of(image))
        build_of(image)->is_started = true;
    reply_empty(request, 204);
}

void put_image_archive(struct request *request) {
    static const struct body_pump_hooks hooks = {on_fed, on_closed};
    const struct image *image = find_or_refuse(request);
    struct build *build = image ? build_of(image) : NULL;
    int socket = image ? image_take_upload(image) : -1;
    if (build && !build->is_started && build->builder.session) {
        request_divert(request, on_context);
        build_take_upload(request, build, build->wanted ? BUILDER_CONTEXT : BUILDER_ARCHIVE,
                          build->wanted != NULL);
    } else if (socket >= 0)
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
