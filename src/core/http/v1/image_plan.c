#include "core/http/v1/image_plan.h"

#include <fcntl.h>

#include "core/http/server/problem.h"
#include "core/http/v1/build.h"
#include "core/http/v1/policy.h"
#include "core/image/importer.h"
#include "core/image/own_images.h"
#include "core/session/network/settings.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define IMAGES_MAX 10000
/* Of the importers, which all tenants share. */
#define OWN_UPLOADS_MAX 2
#define REFERENCE_CHARS LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_./:@"

/* PATH, or PATH:TAG. The importer sees none of the host's files, so the core opens it. */
static json_t *plan_path(const char *place, const char *form, struct image_order *order) {
    AUTO_FREE char *copy = copy_string(place);
    char *tag = copy, *path = strsep(&tag, ":");
    order->input = *path == '/' ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (order->input < 0)
        return problem_new(INVALID_REQUEST,
                           "\"source\": %.200s: %s. It must be an absolute path that mayflyd's "
                           "user can read; or upload the archive",
                           path, *path == '/' ? strerror(errno) : "it is relative");
    order->order = json_pack("{s:s, s:s*}", "form", form, "tag", tag);
    return NULL;
}

json_t *check_registry_reference(const char *reference) {
    const char *at = strchr(reference, '@');
    if (!has_only(reference, REFERENCE_CHARS) || (at && !after_prefix(at, "@sha")))
        return problem_new(
            INVALID_REQUEST,
            "\"source\" must be REGISTRY/NAME:TAG, oci-archive:PATH, docker-archive:PATH, "
            "oci:PATH, upload, upload-root or dockerfile. A password goes in \"credentials\"");
    return NULL;
}

/* As Docker reads it: a first part with a dot or a port is a registry. */
static json_t *plan_registry(const json_t *body, const char *reference, struct image_order *order) {
    AUTO_FREE char *first = format_string("%.*s", (int)strcspn(reference, "/"), reference);
    bool is_local = equal(first, "localhost") || after_prefix(first, "localhost:") ||
                    after_prefix(first, "127.0.0.1:");
    bool is_registry = strchr(reference, '/') && (is_local || strpbrk(first, ".:"));
    order->order =
        json_pack("{s:s, s:s+, s:s, s:b, s:O*, s:O*}", "form", "registry", "source", "docker://",
                  reference, "registry", is_registry ? first : "docker.io", "insecure",
                  is_local || json_get_bool(body, "insecure"), "credentials",
                  json_object_get(body, "credentials"), "roots", egress_files()->own_roots);
    return NULL;
}

static json_t *plan_source(const json_t *body, struct image_order *order) {
    const char *source = json_get_string(body, "source");
    const char *archive =
        after_prefix(source, "oci-archive:") ?: after_prefix(source, "docker-archive:");
    order->awaits_upload = equal(source, "upload") || equal(source, "upload-root");
    if (order->awaits_upload) {
        order->order = json_pack("{s:s}", "form", equal(source, "upload") ? "archive" : "root");
        return NULL;
    }
    if (archive || *source == '/')
        return plan_path(archive ?: source, "archive", order);
    if (after_prefix(source, "oci:"))
        return plan_path(after_prefix(source, "oci:"), "layout", order);
    const char *reference = after_prefix(source, "docker://") ?: source;
    return check_registry_reference(reference) ?: plan_registry(body, reference, order);
}

WAITS static json_t *plan_build(const json_t *body, struct tenant *tenant, bool is_for_all,
                                struct image_order *order) {
    const char *source = json_get_string(body, "source"),
               *pulled = after_prefix(source, "docker://") ?: source;
    bool is_pull = !equal(source, "dockerfile") && !equal(source, "upload");
    json_t *problem = is_pull ? check_registry_reference(pulled) : NULL;
    if (problem)
        return problem;
    json_t *wanted = equal(source, "upload") ? NULL : json_deep_copy(json_object_get(body, "build")) ?: json_object();
    json_copy_members(wanted, body, "credentials insecure");
    if (is_pull)
        json_object_update_new(
            wanted, json_pack("{s:s+, s:b}", "dockerfile", "FROM ", pulled, "is_pull", true));
    struct build *build;
    if ((problem = build_open(tenant, order->actor, order->reference, wanted, &build)))
        return problem;
    build->is_started = is_pull;
    build->builder.is_for_all = is_for_all;
    order->maker = &build->maker;
    order->order = json_pack("{s:s}", "form", "root");
    return NULL;
}

static json_t *check_own(const json_t *body, const struct tenant *tenant) {
    const char *source = json_get_string(body, "source");
    unsigned count = 0;
    for (size_t i = 0; image_at(i); i++)
        count += image_is_own(tenant, image_at(i));
    if (*source == '/' || after_prefix(source, "oci:") || strstr(source, "-archive:"))
        return problem_new(
            FORBIDDEN,
            "\"source\": a path on the host is for an admin's token; upload the archive");
    if (json_get_bool(body, "pool"))
        return problem_new(FORBIDDEN, "\"pool\" is for an admin's token");
    if (own_images_room(tenant) <= 0 || count >= OWN_IMAGES_MAX)
        return problem_new(FORBIDDEN,
                           "the tenant %s has %ld of its image_bytes left, and %u of at most %d "
                           "images. Delete one, or ask an admin",
                           tenant->name, MAX(own_images_room(tenant), 0), count, OWN_IMAGES_MAX);
    return images_uploading(tenant->number) >= OWN_UPLOADS_MAX && equal(source, "upload-root")
               ? problem_new(RATE_LIMITED, "the tenant has %d uploads of images under way",
                             OWN_UPLOADS_MAX)
               : NULL;
}

static json_t *check_size(const json_t *body, const struct tenant *tenant) {
    const struct size *named;
    struct size size;
    AUTO_JSON json_t *unused = json_object();
    return policy_find_size(tenant, NULL, &named)
               ?: policy_apply_size(tenant, named, body, unused, &size);
}

/* `given` is the reference without its owner. */
static json_t *check(const json_t *body, const char *given, const char *reference) {
    struct failure failure;
    const char *cwd = json_get_string(body, "cwd");
    if (!json_object_get(body, "name") || !json_object_get(body, "version") ||
        !json_object_get(body, "source"))
        return problem_new(INVALID_REQUEST,
                           "an image needs a \"name\", a \"version\" and a \"source\"");
    if (strlen(given) > IMAGE_REFERENCE_MAX || !has_only(given, IMAGE_NAME_CHARS "@") ||
        *given == '.' || strchr(given, '@') != strrchr(given, '@'))
        return problem_new(
            INVALID_REQUEST,
            "\"name\" and \"version\" are letters, digits and \"-_.\", up to %d together",
            IMAGE_REFERENCE_MAX - 1);
    if (cwd && *cwd != '/')
        return problem_new(INVALID_REQUEST, "\"cwd\" must be absolute");
    if (json_object_get(body, "ready") && !json_object_get(body, "start"))
        return problem_new(INVALID_REQUEST, "\"ready\" goes with \"start\"");
    if (json_object_get(body, "build") && !equal(json_get_string(body, "source"), "dockerfile"))
        return problem_new(INVALID_REQUEST, "\"build\" goes with the source \"dockerfile\"");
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

json_t *plan_image(const json_t *body, struct tenant *owner, bool is_own, char **ret_reference,
                   struct image_order *order) {
    AUTO_FREE char *given = lower_case(format_string("%s@%s", json_get_string(body, "name") ?: "",
                                                     json_get_string(body, "version") ?: ""));
    const char *source = json_get_string(body, "source");
    order->reference = *ret_reference = is_own ? own_image_name(owner, given) : copy_string(given);
    json_t *problem =
        check(body, order->reference + (is_own ? strlen(owner->name) + 1 : 0), order->reference);
    problem = problem ?: is_own ? check_own(body, owner) : NULL;
    problem = problem
                  ?: owner && (json_object_get(body, "cpus") || json_object_get(body, "memory_mib"))
                     ? check_size(body, owner)
                     : NULL;
    if (problem || json_get_bool(body, "dry_run"))
        return problem;
    struct tenant *tenant = owner ?: tenant_find(DEFAULT_TENANT);
    bool is_built = equal(source, "dockerfile") || (is_own && !equal(source, "upload-root"));
    if (is_built && !tenant)
        return problem_new(INVALID_REQUEST,
                           "name the \"tenant\" under whose policy it is to be built");
    if ((problem = is_built ? plan_build(body, tenant, !owner, order) : plan_source(body, order)))
        return problem;

    order->manifest = json_pack("{s:b}", "publish", true);
    if (owner)
        json_object_update_new(order->manifest,
                               json_pack("{s:s, s:I}", "tenant", owner->name, "tenant_number",
                                         (json_int_t)owner->number));
    json_copy_members(order->manifest, body,
                      "source warm_up interpreters start ready cpus memory_mib pool publish");
    json_object_set_new(order->order, "settings", json_object());
    json_copy_members(json_object_get(order->order, "settings"), body, "user cwd env");
    if (is_own)
        json_object_set_new(order->order, "bytes_max",
                            json_integer(UNPACKED_IMAGE_FACTOR * own_images_room(owner)));
    return NULL;
}
