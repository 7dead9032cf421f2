#include "core/http/e2b/template_list.h"

#include "core/http/e2b/adapt.h"
#include "core/http/e2b/snapshots.h"
#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/build.h"
#include "core/http/v1/policy.h"
#include "core/image/image_removal.h"
#include "core/image/own_images.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

static bool is_build_of(const struct tenant *tenant, const char *name, const struct image *image) {
    return equal(image->name, name) && image_is_own(tenant, image) &&
           json_get_bool(image->manifest, "is_template");
}

static int64_t time_of(const struct image *image) {
    return json_get_integer(image->manifest, "created");
}

static const struct image *build_at(const json_t *references, size_t index) {
    return image_named(json_string_value(json_array_get(references, index)));
}

/* The references of its builds, newest first. */
static json_t *builds_of(const struct tenant *tenant, const char *name) {
    json_t *references = json_array();
    const struct image *image;
    for (size_t i = 0; (image = image_at(i)); i++) {
        size_t place = 0;
        if (!is_build_of(tenant, name, image))
            continue;
        while (place < json_array_size(references) &&
               time_of(build_at(references, place)) > time_of(image))
            place++;
        json_array_insert_new(references, place, json_string(image->reference));
    }
    return references;
}

static char *name_of(const struct tenant *tenant, const char *template) {
    char *name = own_image_name(tenant, template);
    name[strcspn(name, ":@")] = '\0';
    return name;
}

char *e2b_template_name(struct request *request, const char *template) {
    const struct tenant *tenant = e2b_tenant(request);
    AUTO_FREE char *name = tenant ? name_of(tenant, template) : NULL;
    for (size_t i = 0; name && image_at(i); i++)
        if (equal(image_at(i)->name, name) && image_is_own(tenant, image_at(i)))
            return copy_string(name);
    if (name)
        refuse(request, NOT_FOUND, "the tenant has built no template \"%.200s\"", template);
    return NULL;
}

const char *e2b_build_status(const struct image *image) {
    const struct build *build = build_of(image);
    if (build)
        return build->is_started ? "building" : "waiting";
    return json_object_get(image->manifest, "error") ? "error"
           : image->digest                           ? "ready"
                                                     : "building";
}

static json_t *describe_build(const struct tenant *tenant, const struct image *image) {
    const struct size *size = NULL;
    json_decref(policy_find_size(
        tenant, json_get_string(json_object_get(tenant->policy, "defaults"), "size"), &size));
    const struct size usual = size ? *size : (struct size){0};
    json_t *tags = json_array(), *time;
    const char *tag;
    json_object_foreach (json_object_get(image->manifest, "tags"), tag, time)
        if (image_tagged(image->name, tag) == image)
            json_array_append_new(tags, json_string(tag));
    AUTO_JSON json_t *created = json_string(format_exact_time(time_of(image)).text);
    return json_pack(
        "{s:s, s:s, s:O, s:O, s:I, s:I, s:I, s:s, s:o}", "buildID", image->version, "status",
        e2b_build_status(image), "createdAt", created, "updatedAt", created, "cpuCount",
        (json_int_t)(json_get_integer(image->manifest, "cpus") ?: (int64_t)usual.vcpus), "memoryMB",
        (json_int_t)(json_get_integer(image->manifest, "memory_mib")
                         ?: (int64_t)(usual.memory_bytes / MIB)),
        "diskSizeMB",
        (json_int_t)(MAX((uint64_t)json_get_integer(image->manifest, "disk_bytes"),
                         usual.disk_bytes) /
                     MIB),
        "envdVersion", ENVD_VERSION, "tags", tags);
}

/* With the fields of both of E2B's forms. NULL if it has no build. Starts are not counted. */
static json_t *describe(const struct tenant *tenant, const char *name) {
    AUTO_JSON json_t *builds = builds_of(tenant, name);
    size_t count = json_array_size(builds);
    if (count == 0)
        return NULL;
    const struct image *usual = image_tagged(name, DEFAULT_TAG),
                       *shown = usual ?: build_at(builds, 0);
    const char *given = strstr(name, OWNER_MARK) + strlen(OWNER_MARK);
    json_t *template = describe_build(tenant, shown);
    json_object_update_new(
        template,
        json_pack(
            "{s:s, s:[s], s:[s], s:s, s:s, s:s, s:I, s:o*, s:b, s:b, s:n, s:n, s:i}", "templateID",
            name, "names", given, "aliases", given, "buildStatus", e2b_build_status(shown),
            "createdAt", format_exact_time(time_of(build_at(builds, count - 1))).text, "updatedAt",
            format_exact_time(time_of(build_at(builds, 0))).text, "buildCount", (json_int_t)count,
            "defaultBuild", usual ? describe_build(tenant, usual) : NULL, "public", false,
            "isDefault", false, "createdBy", "lastSpawnedAt", "spawnCount", 0));
    return template;
}

/* A token is the index of its page's first item. */
static void reply_part(struct request *request, const json_t *all) {
    uint64_t first = 0, limit = E2B_PAGE_MAX;
    if (!query_number(request, "nextToken", 0, INT32_MAX, &first) ||
        !query_number(request, "limit", 1, E2B_PAGE_MAX, &limit))
        return;
    json_t *items = json_array();
    for (size_t i = first; i < MIN(first + limit, json_array_size(all)); i++)
        json_array_append(items, json_array_get(all, i));
    AUTO_FREE char *next = format_string("%lu", first + limit);
    reply_bare_page(request, items, first + limit < json_array_size(all) ? next : NULL);
}

void e2b_list_templates(struct request *request) {
    const struct tenant *tenant = e2b_tenant(request);
    AUTO_JSON json_t *all = json_array();
    const struct image *image;
    for (size_t i = 0; tenant && (image = image_at(i)); i++)
        if (image_is_own(tenant, image) && (i == 0 || !equal(image_at(i - 1)->name, image->name)))
            json_array_append_new(all, describe(tenant, image->name));
    if (tenant)
        reply_part(request, all);
}

void e2b_get_template(struct request *request) {
    AUTO_FREE char *name = e2b_template_name(request, request->parameters[0]);
    json_t *template = name ? describe(request->tenant, name) : NULL;
    if (template)
        reply_json(request, 200, template);
    else if (name)
        refuse(request, NOT_FOUND, "%s is an image, and has no template's builds", name);
}

/* Whether the query lacks that list, or has one of `words` in it. */
static bool is_wanted(const struct request *request, const char *list, const json_t *words) {
    AUTO_FREE char *given = lower_case(copy_string(query_string(request, list) ?: ""));
    bool is_listed = !*given;
    for (char *rest = given, *word; (word = strsep(&rest, ","));)
        is_listed |= json_lists(words, word);
    return is_listed;
}

void e2b_list_builds(struct request *request) {
    AUTO_FREE char *name = e2b_template_name(request, request->parameters[0]);
    if (!name)
        return;
    AUTO_JSON json_t *builds = builds_of(request->tenant, name), *all = json_array();
    for (size_t i = 0; i < json_array_size(builds); i++) {
        AUTO_JSON json_t *build = describe_build(request->tenant, build_at(builds, i));
        AUTO_JSON json_t *status = json_pack("[O]", json_object_get(build, "status"));
        if (is_wanted(request, "statuses", status) &&
            is_wanted(request, "tags", json_object_get(build, "tags")))
            json_array_append(all, build);
    }
    reply_part(request, all);
}

/* To the SDKs, a snapshot is a template too. */
void e2b_delete_template(struct request *request) {
    AUTO_JSON json_t *names = token_tenant_names(request->token);
    const struct tenant *tenant =
        json_array_size(names) > 1
            ? NULL
            : token_tenant(request->token,
                           json_string_value(json_array_get(names, 0)) ?: DEFAULT_TENANT);
    AUTO_FREE char *name = tenant ? name_of(tenant, request->parameters[0]) : NULL;
    AUTO_JSON json_t *builds = name ? builds_of(tenant, name) : NULL;
    if (json_array_size(builds) == 0) {
        e2b_delete_snapshot(request);
        return;
    }
    if (!e2b_tenant(request) || !spend_audit(request))
        return;
    for (size_t i = 0; i < json_array_size(builds); i++)
        if (build_at(builds, i) &&
            !AWAIT_OR_REFUSE(request, NULL, image_delete, build_at(builds, i), request->token->id))
            return;
    reply_empty(request, 204);
}
