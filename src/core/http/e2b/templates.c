#include "core/http/e2b/templates.h"

#include "core/http/e2b/access.h"
#include "core/http/e2b/adapt.h"
#include "core/http/e2b/dockerfile.h"
#include "core/http/e2b/snapshots.h"
#include "core/http/e2b/tags.h"
#include "core/http/e2b/template_list.h"
#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/server/tls.h"
#include "core/http/v1/build.h"
#include "core/http/v1/helper_session.h"
#include "core/http/v1/image_plan.h"
#include "core/http/v1/images.h"
#include "core/http/v1/sessions.h"
#include "core/image/image_removal.h"
#include "core/image/own_images.h"
#include "core/session/delete.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"

/* What a template is made from unless it says. */
#define USUAL_BASE "e2bdev/base"
#define UUID_CHARS 36
#define COMMAND_BYTES_MAX (16 * KIB)
/* No session's id has a space. */
#define SUBJECT "upload "

const struct field e2b_template_fields[] = {
    {"name", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"alias", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"tags", FIELD_LIST, 0, TAGS_BYTES_MAX},
    {"cpuCount", FIELD_INTEGER, 1, VMM_VCPUS_MAX},
    {"memoryMB", FIELD_INTEGER, VMM_MEMORY_MIB_MIN, VMM_MEMORY_MIB_MAX},
    /* A sandbox may have any size that its policy allows. */
    {"maxCpuCount", FIELD_SHOWN},
    {"maxMemoryMB", FIELD_SHOWN},
    {"minFreeDiskMb", FIELD_INTEGER, 0, VMM_DISK_BYTES_MAX / MIB},
    {0},
};

const struct field e2b_build_fields[] = {
    {"fromImage", FIELD_STRING, 1, PATH_BYTES_MAX},
    {"fromTemplate", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"fromImageRegistry", FIELD_OBJECT},
    {"steps", FIELD_ARRAY},
    {"startCmd", FIELD_STRING, 0, COMMAND_BYTES_MAX},
    {"readyCmd", FIELD_STRING, 0, COMMAND_BYTES_MAX},
    {"force", FIELD_BOOLEAN},
    {0},
};

/* Python's SDK parses a build's id as one. */
static void random_uuid(char text[static UUID_CHARS + 1]) {
    uint8_t bytes[16];
    char digits[2 * sizeof bytes + 1];
    random_bytes(bytes, sizeof bytes);
    format_hex(digits, bytes, sizeof bytes);
    snprintf(text, UUID_CHARS + 1, "%.8s-%.4s-4%.3s-8%.3s-%.12s", digits, digits + 8, digits + 13,
             digits + 17, digits + 20);
}

/* Its first session runs the start command, and leaves the base snapshot for the next. */
WAITS static int conclude(struct build *build, struct image *image, struct failure *failure) {
    struct builder *builder = &build->builder;
    AUTO_SESSION struct session *session = NULL;
    AUTO_JSON json_t *body = json_pack("{s:s}", "image", image->reference),
                     *problem = image->start
                                    ? helper_session_start((struct session_plan){builder->tenant,
                                                                                 builder->actor,
                                                                                 PURPOSE_BUILD},
                                                           body, &session)
                                    : NULL;
    if (session)
        session_delete(session, builder->actor);
    if (problem && problem_is(problem, INVALID_REQUEST))
        return fail(failure, -EINVAL, "%s", json_get_string(problem, "detail"));
    return e2b_assign_tags(image, json_object_get(build->wanted, "tags"), builder->actor, failure);
}

static void on_requested(void *userdata, json_t *rows, const struct failure *failure) {
    struct request *request = userdata;
    const struct image *image = image_named(json_get_string(request->notes, "reference"));
    struct build *build = image && !failure ? build_of(image) : NULL;
    if (!build) {
        reply_problem(request, failure ? problem_from_host(failure)
                                       : problem_new(NOT_FOUND, "the template has been deleted"));
        return;
    }
    json_t *tags = json_object_get(request->notes, "tags");
    build->conclude = conclude;
    json_object_set(build->wanted, "tags", tags);
    /* No other tenant gets it, and the SDKs have no way to waive a finding. */
    json_object_update_new(build->manifest,
                           json_pack("{s:b, s:s, s:O*}", "is_template", true, "waived_by",
                                     request->token->id, "disk_bytes",
                                     json_object_get(request->notes, "disk_bytes")));
    reply_json(request, 202,
               json_pack("{s:s, s:s, s:O, s:[s], s:[s], s:b}", "templateID", image->reference,
                         "buildID", image->version, "tags", tags, "names", image->name, "aliases",
                         image->name, "public", false));
}

/* The SDKs can delete only a whole template. */
static void delete_failed_builds(const struct tenant *tenant, const char *given,
                                 const char *actor) {
    AUTO_FREE char *name = own_image_name(tenant, given);
    const struct image *image;
    for (size_t i = 0; (image = image_at(i)); i++)
        if (equal(image->name, name) && json_object_get(image->manifest, "error") &&
            !build_of(image) &&
            json_get_integer(image->manifest, "created") < (int64_t)(wall_now() - HOUR))
            image_delete(image, actor, NULL, NULL);
}

void e2b_request_build(struct request *request) {
    struct tenant *tenant = e2b_tenant(request);
    if (!tenant || !spend_audit(request))
        return;
    AUTO_JSON json_t *given = json_incref(request->body),
                     *tags = json_deep_copy(json_object_get(given, "tags")) ?: json_array();
    AUTO_FREE char *name = copy_string(json_get_string(given, "name") ?: json_get_string(given, "alias") ?: "");
    char *tag = name, version[UUID_CHARS + 1];
    strsep(&tag, ":");
    if (tag || json_array_size(tags) == 0)
        json_array_append_new(tags, json_string(tag ?: DEFAULT_TAG));
    if (!e2b_check_tags(request, tags))
        return;
    random_uuid(version);
    delete_failed_builds(tenant, name, request->token->id);
    request_note(request, "tags", json_incref(tags));
    if (json_get_integer(given, "minFreeDiskMb"))
        request_note(request, "disk_bytes",
                     json_integer(json_get_integer(given, "minFreeDiskMb") * (int64_t)MIB));
    e2b_replace_body(request, json_pack("{s:s, s:s, s:s, s:b, s:O*, s:O*}", "name", name, "version",
                                        version, "source", "dockerfile", "publish", false, "cpus",
                                        json_object_get(given, "cpuCount"), "memory_mib",
                                        json_object_get(given, "memoryMB")));
    image_begin_import(request, tenant, true, on_requested);
}

/* A template's id names a build too, unless it has come from an alias. */
static const struct image *find_or_refuse(struct request *request) {
    const struct tenant *tenant = e2b_tenant(request);
    const char *id = request->parameters[0];
    AUTO_FREE char *reference =
        strstr(request->route->pattern, "{build}")
            ? format_string("%.*s@%s", (int)strcspn(id, "@"), id, request->parameters[1])
            : copy_string(id);
    AUTO_FREE char *own = tenant ? own_image_name(tenant, reference) : NULL;
    const struct image *image = own ? image_named(own) : NULL;
    if (tenant && !(image && image_is_own(tenant, image)))
        refuse(request, NOT_FOUND, "the build \"%.200s\" was not found", reference);
    return request_is_answered(request) ? NULL : image;
}

static struct build *find_waiting(struct request *request) {
    const struct image *image = find_or_refuse(request);
    struct build *build = image ? build_of(image) : NULL;
    if (image && !(build && !build->is_started && build->builder.session))
        refuse(request, INVALID_STATE, "the build is no longer waiting: %s",
               json_get_string(image->manifest, "error") ?: "it has begun");
    return request_is_answered(request) ? NULL : build;
}

/* Files are sent for each build, and Buildah's cache goes by what is in them. */
void e2b_get_upload_url(struct request *request) {
    const struct image *image = find_or_refuse(request);
    const char *hash = request->parameters[1];
    if (!image)
        return;
    if (!e2b_is_files_hash(hash)) {
        refuse(request, INVALID_REQUEST, "a hash is letters and digits");
        return;
    }
    AUTO_FREE char *subject = format_string(SUBJECT "%s", image->reference);
    AUTO_JSON json_t *token = e2b_access_token(request->token, request->tenant, subject);
    bool is_secure = tls_is_on() || equal(request_header(request, "X-Forwarded-Proto"), "https");
    reply_json(
        request, 201,
        json_pack("{s:b, s:o*}", "present", false, "url",
                  json_sprintf("%s://%s/templates/%s/uploads/%s?signature=%s",
                               is_secure ? "https" : "http", request_header(request, "Host") ?: "",
                               image->reference, hash, json_string_value(token))));
}

static void note_signature(void *signature, const char *name, const char *value) {
    if (equal(name, "signature") && value)
        *(const char **)signature = value;
}

const char *e2b_find_upload_token(const struct request *request, struct token **ret_token) {
    const char *id = after_prefix(request->path, "/templates/") ?: "", *signature = "";
    AUTO_FREE char *escaped = format_string(SUBJECT "%.*s", (int)strcspn(id, "/"), id);
    request_visit_query((struct request *)request, note_signature, &signature);
    struct token *token = e2b_token_behind(signature, escaped);
    return token ? accept_token(token, ret_token) : "the URL's signature is wrong";
}

static void on_uploaded(struct request *request, json_t *unused) {
    reply_empty(request, 200);
}

void e2b_upload_files(struct request *request) {
    struct build *build = find_waiting(request);
    AUTO_FREE char *path =
        format_string(BUILDER_CONTEXT "/" STEP_FILES "%s", request->parameters[1]);
    if (build && !e2b_is_files_hash(request->parameters[1])) {
        refuse(request, INVALID_REQUEST, "a hash is letters and digits");
    } else if (build) {
        request_divert(request, on_uploaded);
        build_take_upload(request, build, path, true);
    }
}

/* waitForPort runs ss, which few images have. */
static json_t *ready_command(const char *given) {
    const char *rest = after_prefix(given, "[ -n \"$(ss -Htuln sport = :");
    char *end;
    unsigned long port = rest ? strtoul(rest, &end, 10) : 0;
    return port && equal(end, ")\" ]")
               ? json_sprintf(
                     "cat /proc/net/tcp* /proc/net/udp* | grep -Eq ':%04lX 0+:0000 0[A7] '", port)
               : json_string(given);
}

static json_t *plan_login(const json_t *registry, json_t *wanted) {
    const char *type = json_get_string(registry, "type");
    bool is_google = equal(type, "gcp");
    if (registry && !is_google && !equal(type, "registry"))
        return problem_new(
            NOT_SUPPORTED,
            "mayfly signs in to no cloud; pass the registry's user and password to fromImage");
    if (registry)
        json_object_set_new(wanted, "credentials",
                            json_sprintf("%s:%s", is_google ? "_json_key" : json_get_string(registry, "username") ?: "",
                                         json_get_string(registry, is_google ? "serviceAccountJson" : "password") ?: ""));
    return NULL;
}

static json_t *plan_steps(const json_t *body, struct build *build) {
    const char *pulled = json_get_string(body, "fromImage") ?: USUAL_BASE,
               *template = json_get_string(body, "fromTemplate")
                               ?: equal(pulled, USUAL_BASE) ? "base"
                                                            : NULL,
               *start = json_get_string(body, "startCmd") ?: "",
               *ready = json_get_string(body, "readyCmd") ?: "";
    json_t *problem = template ? e2b_find_image(build->builder.tenant, template, &build->base)
                               : check_registry_reference(pulled);
    AUTO_BUFFER struct buffer text = {0};
    struct failure failure;
    if (problem ||
        (problem = plan_login(json_object_get(body, "fromImageRegistry"), build->wanted)))
        return problem;
    if (!template)
        buffer_printf(&text, "FROM %s\n", pulled);
    if (e2b_write_dockerfile(json_object_get(body, "steps"), build->base, &text, &failure) < 0)
        return problem_new(INVALID_REQUEST, "%s", failure.text);
    json_object_update_new(build->wanted, json_pack("{s:s, s:b}", "dockerfile", text.data,
                                                    "no_cache", json_get_bool(body, "force")));
    if (build->base)
        json_copy_members(build->manifest, build->base->manifest,
                          "warm_up interpreters start ready");
    if (*start || *ready)
        json_object_update_new(build->manifest,
                               json_pack("{s:s, s:o}", "start", *start ? start : "true", "ready",
                                         ready_command(*ready ? ready : "true")));
    return NULL;
}

void e2b_start_build(struct request *request) {
    struct build *build = find_waiting(request);
    if (!build)
        return;
    json_t *problem = plan_steps(request->body, build);
    build->is_started = !problem;
    if (!problem) {
        reply_empty(request, 202);
        return;
    }
    build->maker.cancel(&build->maker, json_get_string(problem, "detail"));
    reply_problem(request, problem);
}

/* The status is read first, so that no line can come after the last that it is sent with. */
void e2b_get_build(struct request *request) {
    const struct image *image = find_or_refuse(request);
    uint64_t offset = 0;
    if (!image || !query_number(request, "logsOffset", 0, INT32_MAX, &offset))
        return;
    const struct build *build = build_of(image);
    const char *error = build ? NULL : json_get_string(image->manifest, "error");
    AUTO_JSON json_t *status = json_pack("{s:s, s:s, s:s, s:[], s:[], s:o*}", "templateID",
                                         image->reference, "buildID", image->version, "status",
                                         e2b_build_status(image), "logs", "logEntries", "reason",
                                         error ? json_pack("{s:s}", "message", error) : NULL),
                     *lines = build_lines(request, image, offset);
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        json_array_append(json_object_get(status, "logs"), json_object_get(line, "text"));
        json_array_append_new(json_object_get(status, "logEntries"),
                              json_pack("{s:O, s:s, s:O}", "timestamp",
                                        json_object_get(line, "time"), "level", "info", "message",
                                        json_object_get(line, "text")));
    }
    if (lines)
        reply_json(request, 200, json_incref(status));
}
