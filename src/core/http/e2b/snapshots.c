#include "core/http/e2b/snapshots.h"

#include "core/http/e2b/adapt.h"
#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/policy.h"
#include "core/http/v1/sessions.h"
#include "core/http/v1/snapshots.h"
#include "core/image/own_images.h"
#include "core/sandbox/lifecycle.h"
#include "core/snapshot/index.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* What the two SDKs ask for when they are given no template. */
#define PLAIN_TEMPLATE "base"
#define INTERPRETER_TEMPLATE "code-interpreter-v1"
#define INTERPRETER_IMAGE "python-ds"

const struct field e2b_snapshot_fields[] = {
    {"name", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"memory", FIELD_BOOLEAN},
    {0},
};

static bool has_image(const struct tenant *tenant, const char *name) {
    const struct image *image;
    AUTO_JSON json_t *problem = policy_find_image(tenant, name, &image);
    return !problem;
}

/* A name to free, or NULL for the usual image. An image that has the template's own name wins. */
static char *image_for(const struct tenant *tenant, const char *template) {
    char *name = lower_case(copy_string(template)), *tag = strchr(name, ':'),
         *build = strchr(name, '@');
    if (tag && build && build < tag)
        tag = memmove(build, tag, strlen(tag) + 1);
    AUTO_FREE char *own = own_image_name(tenant, name);
    own[strcspn(own, ":")] = '\0';
    const struct image *tagged = tag && !equal(tag, ":default") ? image_tagged(own, tag + 1) : NULL;
    if (tagged) {
        free(name);
        return copy_string(tagged->reference);
    }
    if (tag)
        *tag = equal(tag, ":default") || equal(tag, ":latest") ? '\0' : '@';
    bool is_for_cells = equal(name, INTERPRETER_TEMPLATE);
    if (has_image(tenant, name) || (!is_for_cells && !equal(name, PLAIN_TEMPLATE)))
        return name;
    free(name);
    return is_for_cells && has_image(tenant, INTERPRETER_IMAGE) ? copy_string(INTERPRETER_IMAGE)
                                                                : NULL;
}

json_t *e2b_find_image(const struct tenant *tenant, const char *template,
                       const struct image **ret_image) {
    AUTO_FREE char *wanted = image_for(tenant, template);
    return policy_find_image(tenant, wanted, ret_image);
}

/* Returns its id. If there is none, the request is refused with `problem`, which this takes. */
WAITS static json_t *find_snapshot(struct request *request, const struct tenant *tenant,
                                   const char *name, json_t *problem) {
    AUTO_JSON json_t *rows = NULL, *refusal = problem;
    if (AWAIT_OR_REFUSE(request, &rows, index_find_named, tenant->name, name) &&
        json_array_size(rows) == 0)
        reply_problem(request, json_incref(refusal));
    return json_incref(json_object_get(json_array_get(rows, 0), "id"));
}

json_t *e2b_resolve_template(struct request *request, const struct tenant *tenant,
                             const char *name) {
    AUTO_FREE char *wanted = image_for(tenant, name);
    const struct image *image;
    json_t *problem = wanted ? policy_find_image(tenant, wanted, &image) : NULL;
    if (!problem)
        return json_pack("{s:s*}", "image", wanted);
    if (after_prefix(name, SNAPSHOT_ID_PREFIX))
        json_object_set_new(problem, "detail", json_sprintf("there is no snapshot %s", name));
    json_t *id = find_snapshot(request, tenant, name, problem);
    return id ? json_pack("{s:o}", "snapshot", id) : NULL;
}

bool e2b_is_of_template(const struct session *session, const char *name) {
    if (json_object_get(session->settings, "snapshot"))
        return equal(json_get_string(session->settings, "snapshot"), name);
    const char *reference = json_get_string(session->settings, "image");
    AUTO_FREE char *wanted = image_for(session->tenant, name);
    AUTO_FREE char *own = own_image_name(session->tenant, wanted ?: "");
    const char *image = strstr(reference, OWNER_MARK) ? own : wanted ?: session_settings()->default_image;
    return strncasecmp(reference, image, strlen(image)) == 0 &&
           strchr("@", reference[strlen(image)]);
}

/* A template exists even if none of its builds has the default tag. */
static bool has_any_build(const struct tenant *tenant, const char *template) {
    AUTO_FREE char *name = own_image_name(tenant, template);
    for (size_t i = 0; image_at(i); i++)
        if (equal(image_at(i)->name, name) && image_at(i)->is_ready &&
            image_is_own(tenant, image_at(i)))
            return true;
    return false;
}

void e2b_find_template(struct request *request) {
    const struct tenant *tenant = e2b_tenant(request);
    const char *name = request->parameters[0];
    if (!tenant)
        return;
    AUTO_JSON json_t *source =
        has_any_build(tenant, name) ? json_object() : e2b_resolve_template(request, tenant, name);
    if (source)
        reply_json(request, 200,
                   json_pack("{s:s, s:b}", "templateID",
                             json_get_string(source, "snapshot") ?: name, "public", false));
}

static json_t *describe(const json_t *summary) {
    return json_pack("{s:O, s:[O*]}", "snapshotID", json_object_get(summary, "id"), "names",
                     json_object_get(summary, "name"));
}

static void on_taken(struct request *request, json_t *summary) {
    reply_json(request, 201, describe(summary));
}

/* E2B's keep all and last, so ours keep as much and last as long as they can. */
void e2b_take_snapshot(struct request *request) {
    json_t *longest = json_object_get(request->tenant->policy, "max_snapshot_ttl_s");
    const struct sandbox *sandbox = request->session->sandbox;
    bool is_full = !json_is_false(json_object_get(request->body, "memory")) &&
                   (!sandbox || sandbox_can_capture(sandbox));
    const char *kind = is_full ? "full" : "workspace";
    json_object_update_new(request->body,
                           json_pack("{s:s, s:o}", "kind", kind, "ttl_s",
                                     json_incref(longest) ?: json_integer(SECONDS_MAX)));
    request_divert(request, on_taken);
    take_snapshot(request);
}

static void on_listed(struct request *request, json_t *page) {
    const json_t *summaries = json_object_get(page, "items");
    json_t *items = json_array();
    for (size_t i = 0; i < json_array_size(summaries); i++)
        json_array_append_new(items, describe(json_array_get(summaries, i)));
    reply_bare_page(request, items, json_get_string(page, "next"));
}

void e2b_list_snapshots(struct request *request) {
    json_object_set(request->query, "session", json_object_get(request->query, "sandboxID"));
    json_object_set(request->query, "cursor", json_object_get(request->query, "nextToken"));
    request_divert(request, on_listed);
    list_snapshots(request);
}

void e2b_delete_snapshot(struct request *request) {
    char *name = request->parameters[0];
    if (!after_prefix(name, SNAPSHOT_ID_PREFIX)) {
        const struct tenant *tenant = e2b_tenant(request);
        AUTO_JSON json_t *id =
            tenant ? find_snapshot(request, tenant, name,
                                   problem_new(NOT_FOUND, "there is no snapshot \"%.80s\"", name))
                   : NULL;
        if (!id)
            return;
        request->parameters[0] = copy_string(json_string_value(id));
        free(name);
    }
    serve_snapshot(request);
}
