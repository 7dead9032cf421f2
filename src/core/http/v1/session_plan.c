#include "core/http/v1/session_plan.h"

#include "core/http/server/problem.h"
#include "core/http/v1/attachments.h"
#include "core/http/v1/network_plan.h"
#include "core/http/v1/policy.h"
#include "core/http/v1/sessions.h"
#include "lib/environment.h"
#include "lib/text.h"

#define DISK_RATE_MIN (64 * KIB)
/* Keeps sums and products of limits from overflowing. */
#define QUANTITY_MAX ((int64_t)1 << 53)

const struct field limit_fields[] = {
    {"disk_bytes", FIELD_INTEGER, DISK_BYTES_MIN, QUANTITY_MAX},
    {"processes", FIELD_INTEGER, 1, INT32_MAX},
    {"disk_bytes_per_s", FIELD_INTEGER, DISK_RATE_MIN, QUANTITY_MAX},
    {"disk_ops_per_s", FIELD_INTEGER, 10, INT32_MAX},
    {"cpu_s", FIELD_INTEGER, 1, INT32_MAX},
    {"egress_bytes", FIELD_INTEGER, 0, QUANTITY_MAX},
    {"download_bytes", FIELD_INTEGER, 0, QUANTITY_MAX},
    {"connections_per_s", FIELD_INTEGER, 1, INT32_MAX},
    {0},
};

const struct field session_fields[] = {
    {"tenant", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"image", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"size", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"cpus", FIELD_INTEGER, 1, VMM_VCPUS_MAX},
    {"memory_mib", FIELD_INTEGER, VMM_MEMORY_MIB_MIN, VMM_MEMORY_MIB_MAX},
    {"timeout_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"idle_timeout_s", FIELD_SECONDS, 0, SECONDS_MAX},
    {"on_timeout", FIELD_CHOICE, .words = (const char *const[]){"terminate", "pause", NULL}},
    {"paused_ttl_s", FIELD_SECONDS, 1, SECONDS_MAX},
    {"pause_keeps_memory", FIELD_BOOLEAN},
    {"cwd", FIELD_STRING, 1, PATH_BYTES_MAX},
    {"user", FIELD_STRING, 1, USER_BYTES_MAX},
    {"env", FIELD_MAP, 0, ENV_BYTES_MAX},
    {"labels", FIELD_MAP, 0, LABELS_BYTES_MAX},
    {"limits", FIELD_OBJECT, .members = limit_fields},
    {"network", FIELD_OBJECT, .members = network_fields},
    {"broker_scopes", FIELD_LIST, 0, 64 * KIB},
    {"secrets", FIELD_OBJECT},
    {"snapshot", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"volumes", FIELD_ARRAY},
    {0},
};

/* These four are filled in name by name, and the others whole. */
static json_t *with_defaults(json_t *body, const struct session_plan *plan) {
    static const char *const joined[] = {"limits", "env", "labels", "secrets"};
    json_t *defaults = json_object_get(plan->tenant->policy, "defaults");
    json_t *wanted = json_copy(defaults) ?: json_object();
    if (plan->purpose) {
        json_object_del(wanted, "secrets");
        json_object_del(wanted, "env");
    }
    /* A size that is asked for by name is meant whole. */
    if (json_object_get(body, "size")) {
        json_object_del(wanted, "cpus");
        json_object_del(wanted, "memory_mib");
    }
    json_object_update(wanted, body);
    for (size_t i = 0; i < ARRAY_SIZE(joined); i++)
        if (json_object_get(body, joined[i]))
            json_object_update_missing(json_object_get(wanted, joined[i]),
                                       json_object_get(defaults, joined[i]));
    return wanted;
}

/* An image may have a size of its own, which comes before the tenant's default. */
static void add_images_size(json_t *wanted, const json_t *body, const struct image *image) {
    static const char *const names[] = {"cpus", "memory_mib"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (!json_object_get(body, "size") && !json_object_get(body, names[i]))
            json_object_set(wanted, names[i], json_object_get(image->manifest, names[i]));
}

/* Likewise for the least disk that it needs. */
static json_t *limits_with_disk(const json_t *limits, const struct image *image,
                                const struct size *size) {
    json_t *wanted = json_deep_copy(limits) ?: json_object();
    if (!json_object_get(wanted, "disk_bytes") &&
        json_get_integer(image->manifest, "disk_bytes") > (int64_t)size->disk_bytes)
        json_copy_members(wanted, image->manifest, "disk_bytes");
    return wanted;
}

static json_t *check_support(const struct tenant *tenant) {
    if (json_get_bool(tenant->policy, "require_kvm") && !equal(isolation->name, "kvm"))
        return problem_new(NOT_SUPPORTED, "the tenant %s has require_kvm, and this host uses %s",
                           tenant->name, isolation->name);
    return NULL;
}

/* What the session shows, but for what its policy bounds. */
static json_t *plain_settings(json_t *wanted, const struct tenant *tenant,
                              const struct image *image, const struct size *size) {
    json_t *settings = json_pack(
        "{s:s, s:s, s:s, s:I, s:I, s:s, s:s, s:s, s:{}, s:{}, s:{}, s:{}}", "tenant", tenant->name,
        "image", image->reference, "size", size->name, "vcpus", (json_int_t)size->vcpus,
        "memory_bytes", (json_int_t)size->memory_bytes, "on_timeout",
        json_get_string(wanted, "on_timeout") ?: "terminate", "cwd", image->cwd, "user",
        json_get_string(wanted, "user") ?: image->user, "labels", "secrets", "limits", "env");
    json_object_update_new(settings,
                           json_pack("{s:s, s:o*}", "image_digest", image->digest, "image_id",
                                     image->id ? json_integer((json_int_t)image->id) : NULL));
    json_copy_members(settings, wanted, "pause_keeps_memory");
    json_object_update(json_object_get(settings, "labels"), json_object_get(wanted, "labels"));

    const char *cwd = json_get_string(wanted, "cwd");
    if (cwd)
        json_object_set_new(settings, "cwd",
                            cwd[0] == '/' || is_in_home(cwd)
                                ? json_string(cwd)
                                : json_sprintf("%s/%s", image->cwd, cwd));

    /* The names alone: the values are in the guest. */
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(wanted, "env"), name, value)
        json_object_set_new(json_object_get(settings, "env"), name, json_null());
    return settings;
}

static struct shape shape_within(const struct image *image, const struct size *size,
                                 const json_t *limits) {
    struct size limited = *size;
    limited.disk_bytes = json_get_integer(limits, "disk_bytes") / MIB * MIB;
    limited.processes = json_get_integer(limits, "processes");
    return shape_of(image, &limited);
}

/* A shape that follows from a policy will be wanted again. One that a caller made up may not. */
static struct shape choose_shape(const struct tenant *tenant, const struct image *image,
                                 const struct size *named, const struct size *size,
                                 const json_t *limits) {
    const json_t *defaults = json_object_get(tenant->policy, "defaults");
    AUTO_JSON json_t *usual_limits = json_object(), *unused = json_object();
    AUTO_JSON json_t *usual = json_deep_copy(defaults) ?: json_object();
    struct size usual_size;
    add_images_size(usual, NULL, image);
    json_decref(policy_apply_size(tenant, named, usual, unused, &usual_size));
    AUTO_JSON json_t *wanted = limits_with_disk(json_object_get(defaults, "limits"), image, named);
    json_decref(policy_apply_limits(tenant, named, wanted, usual_limits));
    const struct shape recurring[] = {shape_of(image, named),
                                      shape_within(image, named, usual_limits),
                                      shape_within(image, &usual_size, usual_limits)};
    struct shape shape = shape_within(image, size, limits);
    shape.is_one_off = true;
    for (size_t i = 0; i < ARRAY_SIZE(recurring); i++)
        shape.is_one_off &= !shape_equal(&shape, &recurring[i]);
    return shape;
}

json_t *session_plan_make(json_t *body, struct session_plan *plan) {
    const struct tenant *tenant = plan->tenant;
    AUTO_JSON json_t *wanted = with_defaults(body, plan);
    const struct image *image = plan->image;
    const struct size *named = NULL;
    struct size size;
    AUTO_JSON json_t *sizing = json_object();
    json_t *problem =
        image ? NULL : policy_find_image(tenant, json_get_string(wanted, "image"), &image);
    if (!problem)
        add_images_size(wanted, body, image);
    problem = problem ?: policy_find_size(tenant, json_get_string(wanted, "size"), &named) ?: policy_apply_size(tenant, named, wanted, sizing, &size)
                          ?: check_support(tenant);
    if (problem)
        return problem;

    AUTO_JSON json_t *settings = plain_settings(wanted, tenant, image, &size);
    json_object_update(settings, sizing);
    json_object_set_new(settings, "purpose", json_string(plan->purpose));
    AUTO_JSON json_t *own = json_object(),
                     *wanted_limits =
                         limits_with_disk(json_object_get(wanted, "limits"), image, &size);
    json_t *limits = json_object_get(settings, "limits"),
           *shown = json_object_get(settings, "secrets");
    problem = policy_apply_timeout(tenant, 0, wanted, settings)
                  ?: policy_apply_idle_timeout(tenant, wanted, settings) ?: policy_apply_paused_ttl(tenant, wanted, settings)
                  ?: policy_apply_limits(tenant, &size, wanted_limits, limits)
 ?: plan_network(tenant, isolation->name, json_object_get(wanted, "network"), settings)
 ?: plan_volumes(tenant, json_object_get(wanted, "volumes"), settings)
 ?: plan_scopes(tenant, json_object_get(wanted, "broker_scopes"), settings)
 ?: plan_secrets(tenant, json_object_get(wanted, "secrets"), json_object_get(wanted, "env"), shown, own);
    if (problem)
        return problem;

    json_t *env = json_copy(image->env);
    environment_overlay(env, json_object_get(wanted, "env"));
    plan->shape = choose_shape(tenant, image, named, &size, limits);
    json_t *volumes = json_object_get(settings, "volumes");
    plan->disk_rate = (struct disk_rate){json_get_integer(limits, "disk_bytes_per_s"),
                                         json_get_integer(limits, "disk_ops_per_s")};
    if (json_array_size(volumes) > 0 && !isolation->attach_volumes) {
        plan->shape.volumes = volumes;
        plan->shape.disk_rate = plan->disk_rate;
        plan->shape.is_one_off = true;
    }
    plan->secrets = json_object_size(shown) > 0 ? json_incref(own) : NULL;
    plan->settings = json_incref(settings);
    plan->assignment =
        json_pack("{s:s, s:s, s:o, s:O, s:o, s:O*}", "user", json_get_string(settings, "user"),
                  "cwd", json_get_string(settings, "cwd"), "env", env, "processes",
                  json_object_get(limits, "processes"), "volumes", json_deep_copy(volumes), "sudo",
                  json_object_get(tenant->policy, "sudo"));
    return NULL;
}
