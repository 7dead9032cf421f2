#include "core/http/v1/image_source.h"

#include <fcntl.h>

#include "core/http/server/problem.h"
#include "core/session/network/settings.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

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

/* As Docker reads it: a first part with a dot or a port is a registry. */
static json_t *plan_registry(const json_t *body, const char *reference, struct image_order *order) {
    const char *at = strchr(reference, '@');
    if (!has_only(reference, REFERENCE_CHARS) || (at && !after_prefix(at, "@sha")))
        return problem_new(
            INVALID_REQUEST,
            "\"source\" must be REGISTRY/NAME:TAG, oci-archive:PATH, docker-archive:PATH, "
            "oci:PATH, upload or upload-root. A password goes in \"credentials\"");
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

json_t *plan_image_source(const json_t *body, struct image_order *order) {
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
    return plan_registry(body, after_prefix(source, "docker://") ?: source, order);
}
