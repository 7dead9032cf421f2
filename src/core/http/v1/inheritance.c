#include "core/http/v1/inheritance.h"

#include <strings.h>

#include "core/http/server/problem.h"
#include "core/http/v1/session_plan.h"
#include "core/session/stored_copy.h"
#include "core/session/writers.h"
#include "lib/text.h"

static void copy_missing(json_t *to, const json_t *from, const char *const *names) {
    for (; *names; names++)
        if (!json_object_get(to, *names))
            json_object_set_new(to, *names, json_deep_copy(json_object_get(from, *names)));
}

static json_t *member_object(json_t *object, const char *name) {
    json_object_update_missing_new(object, json_pack("{s:{}}", name));
    return json_object_get(object, name);
}

/* Processes that run already hold the old ones. */
static void keep_placeholders(json_t *secrets, const json_t *old) {
    const char *name;
    json_t *shown;
    json_object_foreach (secrets, name, shown)
        json_object_set(shown, "placeholder",
                        json_object_get(json_object_get(old, name), "placeholder"));
}

/* For a machine that goes on, and so has what it had. Only the request's own variables are added.
 */
static json_t *plan_revival(json_t *wanted, const json_t *old, struct session_plan *plan) {
    struct failure failure;
    struct shape shape;
    AUTO_JSON json_t *env = json_copy(json_object_get(wanted, "env")) ?: json_object();
    if (shape_for_restore(old, image_named(json_get_string(old, "image")), &shape, &failure) < 0)
        return problem_from_store(&failure);
    json_object_set_new(wanted, "volumes", json_array());
    json_t *problem = session_plan_make(wanted, plan);
    if (problem)
        return problem;

    static const char *const kept[] = {"vcpus", "memory_bytes", "env"};
    json_object_set_new(plan->settings, "volumes", volumes_for_copy(old));
    for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
        json_object_set_new(plan->settings, kept[i], json_deep_copy(json_object_get(old, kept[i])));
    const char *name;
    json_t *value;
    json_object_foreach (env, name, value)
        json_object_set_new(json_object_get(plan->settings, "env"), name, json_null());
    keep_placeholders(json_object_get(plan->settings, "secrets"), json_object_get(old, "secrets"));
    json_object_update_new(plan->assignment,
                           json_pack("{s:b, s:O, s:[]}", "inherits", true, "env", env, "volumes"));
    /* So that the guest is told which variables it has now. */
    if (json_object_size(json_object_get(old, "secrets")) +
            json_array_size(json_object_get(old, "broker_scopes")) >
        0)
        plan->secrets = plan->secrets ?: json_object();
    plan->shape = shape;
    plan->shape.volumes = json_object_get(plan->settings, "volumes");
    plan->shape.disk_rate = plan->disk_rate;
    return NULL;
}

static const char *const machine_limits[] = {"disk_bytes", "processes", NULL};

/* Returns the field that asks for another machine, or NULL. */
static const char *find_conflict(const json_t *body, const json_t *old) {
    const char *image = json_get_string(body, "image"), *had = json_get_string(old, "image") ?: "";
    if (image && strcasecmp(image, had) != 0 &&
        (strlen(image) != strcspn(had, "@") || strncasecmp(image, had, strlen(image)) != 0))
        return "image";
    if (json_get_string(body, "size") &&
        strcasecmp(json_get_string(body, "size"), json_get_string(old, "size") ?: "") != 0)
        return "size";
    if (json_object_get(body, "cpus") &&
        json_get_integer(body, "cpus") != json_get_integer(old, "vcpus"))
        return "cpus";
    if (json_object_get(body, "memory_mib") &&
        json_get_integer(body, "memory_mib") * (int64_t)MIB !=
            json_get_integer(old, "memory_bytes"))
        return "memory_mib";
    for (const char *const *name = machine_limits; *name; name++) {
        const json_t *limit = json_object_get(json_object_get(body, "limits"), *name);
        if (limit && !json_equal(limit, json_object_get(json_object_get(old, "limits"), *name)))
            return "limits";
    }
    return json_array_size(json_object_get(body, "volumes")) > 0 ? "volumes" : NULL;
}

static json_t *plan_from_full(json_t *wanted, const json_t *header, struct session_plan *plan) {
    const json_t *old = json_object_get(header, "settings");
    const char *made_under = json_get_string(old, "isolation");
    if (!equal(made_under, isolation->name))
        return problem_new(NOT_SUPPORTED, "this full snapshot needs %s, and this host uses %s",
                           equal(made_under, "kvm") ? "KVM" : "gVisor", isolation->name);
    if (find_conflict(wanted, old))
        return problem_new(INVALID_REQUEST,
                           "\"%s\": a full snapshot keeps its image, size, disk, process limit and "
                           "volumes; a workspace snapshot opens with others",
                           find_conflict(wanted, old));
    json_object_del(wanted, "image");
    copy_missing(wanted, old,
                 (const char *const[]){"image", "size", "cpus", "memory_mib", "user", "cwd", NULL});
    copy_missing(member_object(wanted, "limits"), json_object_get(old, "limits"), machine_limits);
    plan->host_class = json_object_get(header, "needs");
    json_t *problem = plan_revival(wanted, old, plan);
    plan->network = problem ? NULL : json_incref((json_t *)header);
    return problem;
}

static json_t *plan_from_workspace(json_t *wanted, const json_t *old, struct session_plan *plan) {
    if (!json_object_get(wanted, "size")) {
        copy_missing(wanted, old, (const char *const[]){"cpus", "memory_mib", NULL});
        copy_missing(member_object(wanted, "limits"), json_object_get(old, "limits"),
                     (const char *const[]){"disk_bytes", NULL});
    }
    /* Another image may lack that user. */
    if (!json_object_get(wanted, "image"))
        copy_missing(wanted, old, (const char *const[]){"user", NULL});
    copy_missing(wanted, old, (const char *const[]){"image", "size", "cwd", NULL});
    return session_plan_make(wanted, plan);
}

json_t *plan_from_snapshot(json_t *body, struct session_plan *plan) {
    const json_t *header = plan->source->header;
    AUTO_JSON json_t *wanted = json_deep_copy(body);
    json_t *problem = stored_is_full(plan->source)
                          ? plan_from_full(wanted, header, plan)
                          : plan_from_workspace(wanted, json_object_get(header, "settings"), plan);
    if (!problem)
        json_object_set_new(plan->settings, "snapshot", json_string(plan->source->name));
    return problem;
}

/* As a create would ask for them. One that the parent has given up does not come back as a default.
 */
static json_t *secrets_of(const struct session *parent) {
    json_t *secrets = json_object(), *value;
    const char *name;
    json_object_foreach (
        json_object_get(json_object_get(parent->tenant->policy, "defaults"), "secrets"), name,
        value)
        json_object_set_new(secrets, name, json_null());
    json_object_foreach (json_object_get(parent->settings, "secrets"), name, value)
        json_object_set_new(secrets, name,
                            json_deep_copy(json_object_get(parent->network.secrets, name))
                                ?: json_object());
    return secrets;
}

json_t *plan_from_parent(const struct session *parent, json_t *body, struct session_plan *plan) {
    static const char *const inherited[] = {
        "image",        "size",          "timeout_s", "idle_timeout_s", "on_timeout",
        "paused_ttl_s", "cwd",           "user",      "labels",         "limits",
        "network",      "broker_scopes", "cpus",      "memory_mib",     NULL};
    AUTO_JSON json_t *wanted = json_deep_copy(body);
    copy_missing(wanted, parent->settings, inherited);
    json_object_set_new(wanted, "secrets", secrets_of(parent));
    plan->host_class = parent->host_class;
    json_t *problem = plan_revival(wanted, parent->settings, plan);
    if (problem)
        return problem;
    plan->network = network_describe(&parent->network);
    json_object_set_new(plan->settings, "parent", json_string(parent->id));
    return NULL;
}
