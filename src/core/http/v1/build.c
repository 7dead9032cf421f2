#include "core/http/v1/build.h"

#include "core/http/server/problem.h"
#include "core/http/v1/snapshots.h"
#include "core/http/v1/upload.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define START_POLL (20 * MILLISECOND)
#define LINES_PER_PAGE 1000

static struct link builds = LIST_INITIALIZER(builds);

/* An image names its cache, since a tenant could give any name to a snapshot of its own. */
static const char *find_cache(const struct tenant *tenant, const char *reference) {
    const struct image *newest = NULL, *image;
    size_t size = strcspn(reference, "@") + 1;
    for (size_t i = 0; (image = image_at(i)); i++)
        if (strncmp(image->reference, reference, size) == 0 &&
            json_get_string(image->manifest, "build_cache") &&
            equal(json_get_string(image->manifest, "tenant") ?: DEFAULT_TENANT, tenant->name) &&
            (!newest || json_get_integer(image->manifest, "created") >
                            json_get_integer(newest->manifest, "created")))
            newest = image;
    return newest ? json_get_string(newest->manifest, "build_cache") : NULL;
}

WAITS static int await_start(struct build *build, struct failure *failure) {
    while (!build->is_started && session_is_live(build->builder.session))
        task_sleep(START_POLL, IGNORED);
    return build->is_started ? 0
                             : fail(failure, -ECANCELED, "%s",
                                    json_get_string(build->builder.session->end_details, "cause")
                                        ?: "its files have not come");
}

/* A cache is the builder's memory too, so a password must not have been there. */
WAITS static int make(struct image_maker *maker, json_t *order, json_t *manifest,
                      struct failure *failure) {
    struct build *build = CONTAINER_OF(maker, struct build, maker);
    struct builder *builder = &build->builder;
    if (await_start(build, failure) < 0)
        return failure->error;
    uint64_t room = (uint64_t)json_get_integer(order, "bytes_max") ?: UINT64_MAX;
    AUTO_JSON json_t *config = NULL;
    session_begin_request(builder->session);
    int root =
        builder_build(builder, build->wanted, build->base, failure)
            ?: builder_fetch(builder, MIN(room, 2 * session_limit(builder->session, "disk_bytes")),
                             &config, failure);
    if (root >= 0 && build->wanted && !json_object_get(build->wanted, "credentials") &&
        !json_get_bool(build->wanted, "is_pull"))
        build->new_cache = builder_save_cache(builder);
    session_end_request(builder->session, true);
    builder_close(builder);
    json_object_set(order, "config", config);
    json_object_update(manifest, build->manifest);
    json_object_set(manifest, "build_cache", build->new_cache);
    return root;
}

static void cancel(struct image_maker *maker, const char *why) {
    struct session *session = CONTAINER_OF(maker, struct build, maker)->builder.session;
    if (session)
        session_end(session, END_DELETED, json_pack("{s:s}", "cause", why));
}

WAITS static void finish(struct image_maker *maker, struct image *image) {
    AUTO_FREE struct build *build = CONTAINER_OF(maker, struct build, maker);
    struct builder *builder = &build->builder;
    struct failure failure;
    builder_close(builder);
    if (image && image->is_ready && build->conclude && build->conclude(build, image, &failure) < 0)
        image_record_failure(image, failure.text, builder->actor);
    const char *spare = image && image->digest && build->new_cache
                            ? build->old_cache
                            : json_string_value(build->new_cache);
    if (spare)
        json_decref(delete_snapshot(builder->actor, builder->tenant->name, spare));
    build_log_save(&builder->log, image ? image->id : 0);
    list_remove(&build->link);
    tenant_unref(builder->tenant);
    free(build->reference);
    free(build->old_cache);
    json_decref(build->wanted);
    json_decref(build->manifest);
    json_decref(build->new_cache);
}

json_t *build_open(struct tenant *tenant, const char *actor, const char *reference, json_t *wanted,
                   struct build **ret_build) {
    const char *cache =
        wanted && !json_get_bool(wanted, "is_pull") ? find_cache(tenant, reference) : NULL;
    struct build *build = NEW(struct build);
    *build = (struct build){{make, cancel, finish},
                            .builder = {tenant_ref(tenant)},
                            .reference = copy_string(reference),
                            .old_cache = cache ? copy_string(cache) : NULL,
                            .wanted = wanted,
                            .manifest = json_object()};
    snprintf(build->builder.actor, sizeof build->builder.actor, "%s", actor);
    list_init(&build->link);
    json_t *problem = builder_open(&build->builder, wanted,
                                   json_get_bool(wanted, "no_cache") ? NULL : build->old_cache);
    if (!problem && image_is_taken(reference))
        problem = problem_new(INVALID_STATE, "%s has been made meanwhile", reference);
    if (problem) {
        finish(&build->maker, NULL);
        return problem;
    }
    list_append(&builds, &build->link);
    *ret_build = build;
    return NULL;
}

/* The newest, since one that has failed may be built again at once. */
struct build *build_of(const struct image *image) {
    struct build *found = NULL;
    LIST_FOR_EACH (struct build, build, &builds, link)
        if (equal(build->reference, image->reference))
            found = build;
    return found;
}

void build_take_upload(struct request *request, struct build *build, const char *path,
                       bool extracts) {
    session_begin_request(request->session = build->builder.session);
    upload_to_agent(request,
                    json_pack("{s:s, s:s, s:b}", "op", "write", "path", path, "extract", extracts),
                    204);
}

json_t *build_lines(struct request *request, const struct image *image, uint64_t after) {
    const struct build *build = build_of(image);
    AUTO_JSON json_t *all = build ? json_incref(build->builder.log.lines) : NULL;
    struct failure failure;
    if (!build && build_log_load(image->id, &all, &failure) < 0) {
        reply_problem(request, problem_from_host(&failure));
        return NULL;
    }
    json_t *lines = json_array();
    for (size_t i = 0; i < json_array_size(all) && json_array_size(lines) < LINES_PER_PAGE; i++)
        if ((uint64_t)json_get_integer(json_array_get(all, i), "number") > after)
            json_array_append(lines, json_array_get(all, i));
    return lines;
}
