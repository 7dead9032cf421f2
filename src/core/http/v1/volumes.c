#include "core/http/v1/volumes.h"

#include <sys/socket.h>

#include "core/http/server/auth.h"
#include "core/http/server/body_pump.h"
#include "core/http/server/problem.h"
#include "core/http/v1/sessions.h"
#include "core/image/artifacts.h"
#include "core/image/importer.h"
#include "core/image/replication.h"
#include "core/image/volumes.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* It outlives its request if the client leaves. */
struct putting {
    struct request *request;
    struct tenant *tenant;
    struct import *import;
    uint64_t id;
    int64_t bytes;
    bool is_over;
};

static json_t *describe(const json_t *volume) {
    return json_pack("{s:O, s:O, s:O, s:s}", "name", json_object_get(volume, "name"), "id",
                     json_object_get(volume, "id"), "bytes", json_object_get(volume, "bytes"),
                     "created_at", format_time(json_get_integer(volume, "created")).text);
}

/* One page holds them all. */
void list_volumes(struct request *request) {
    const struct tenant *tenant = choose_tenant(request, request->parameters[0]);
    if (!tenant)
        return;
    json_t *items = json_array(), *volume;
    const char *name;
    json_object_foreach (volumes_of(tenant), name, volume)
        json_array_append_new(items, describe(volume));
    reply_json(request, 200, json_pack("{s:o, s:n}", "items", items, "next"));
}

static const json_t *find_or_refuse(struct request *request) {
    const struct tenant *tenant = choose_tenant(request, request->parameters[0]);
    const json_t *volume =
        tenant ? json_object_get(volumes_of(tenant), lower_case(request->parameters[1])) : NULL;
    if (tenant && !volume)
        refuse(request, NOT_FOUND, "the tenant has no volume of that name");
    return volume;
}

void get_volume(struct request *request) {
    const json_t *volume = find_or_refuse(request);
    if (volume)
        reply_json(request, 200, describe(volume));
}

void delete_volume(struct request *request) {
    if (find_or_refuse(request))
        volume_delete(request->tenant, request->parameters[1], request->token->id, reply_done,
                      request);
}

static json_t *problem_from_import(const struct failure *failure) {
    enum problem problem = failure->error == -EFBIG    ? TOO_LARGE
                           : failure->error == -EINVAL ? INVALID_REQUEST
                           : failure->error == -ENOSYS ? NOT_SUPPORTED
                                                       : INTERNAL;
    return problem == INTERNAL ? problem_from_host(failure)
                               : problem_new(problem, "the volume: %s", failure->text);
}

static void finish(void *userdata, json_t *rows, const struct failure *failure) {
    struct putting *putting = userdata;
    struct request *request = putting->request;
    const json_t *volume =
        request ? json_object_get(volumes_of(putting->tenant), request->parameters[1]) : NULL;
    if (request && failure)
        reply_problem(request, problem_from_import(failure));
    else if (volume)
        reply_json(request, 201, describe(volume));
    else if (request)
        refuse(request, INVALID_STATE, "the volume has been deleted already");
    artifact_release(putting->id);
    putting->tenant->is_putting_volume = false;
    tenant_unref(putting->tenant);
    putting->is_over = true;
    if (!request)
        free(putting);
}

WAITS static void upload_and_record(void *userdata) {
    struct putting *putting = userdata;
    struct failure failure;
    int result = replication_upload(putting->id, NULL, &failure);
    const struct request *request = putting->request;
    if (result < 0 || !request)
        finish(putting, NULL, result < 0 ? &failure : NULL);
    else
        volume_put(putting->tenant, request->parameters[1], putting->id, putting->bytes,
                   request->token->id, finish, putting);
}

static void on_imported(void *userdata, json_t *answer, const struct failure *failure) {
    struct putting *putting = userdata;
    putting->import = NULL;
    putting->bytes = MAX(json_get_integer(answer, "bytes"), 0);
    if (failure || !putting->request)
        finish(putting, NULL, failure);
    else
        task_start(upload_and_record, putting);
}

static void on_closed(void *userdata, bool was_cut_short) {
    struct putting *putting = userdata;
    putting->request = NULL;
    if (putting->is_over)
        free(putting);
    else if (putting->import)
        import_cancel(putting->import, "the client has left");
}

static json_t *check_put(const struct request *request, const struct tenant *tenant,
                         const char *name) {
    struct failure failure;
    uint64_t size = request_body_size(request);
    if (!tenant_name_is_valid(name))
        return problem_new(INVALID_REQUEST,
                           "a volume's name is up to %d letters, digits and \"-_.\"",
                           TENANT_NAME_MAX);
    if (!json_object_get(volumes_of(tenant), name) &&
        json_object_size(volumes_of(tenant)) >= TENANT_VOLUMES_MAX)
        return problem_new(TOO_LARGE, "a tenant may have %d volumes", TENANT_VOLUMES_MAX);
    if (volumes_room(tenant, name) < (size == SIZE_UNKNOWN ? 1 : (int64_t)MIN(size, INT64_MAX)))
        return problem_new(TOO_LARGE, "the tenant has %ld of its volume_bytes left",
                           MAX(volumes_room(tenant, name), 0));
    if (tenant->is_putting_volume)
        return problem_new(RATE_LIMITED, "another of the tenant's volumes is being put");
    return imports_check_room(&failure) < 0
               ? problem_new(failure.error == -EBUSY ? CAPACITY_UNAVAILABLE : DISK_FULL, "%s",
                             failure.text)
               : NULL;
}

void put_volume(struct request *request) {
    static const struct body_pump_hooks hooks = {.closed = on_closed};
    const char *name = lower_case(request->parameters[1]);
    struct tenant *tenant = choose_tenant(request, request->parameters[0]);
    if (!tenant || !spend_audit(request))
        return;
    int ends[2];
    json_t *problem = check_put(request, tenant, name);
    if (problem || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        reply_problem(request, problem ?: problem_new(INTERNAL, "cannot make a socket"));
        return;
    }
    struct putting *putting = NEW(struct putting);
    *putting = (struct putting){request, tenant_ref(tenant), .id = artifact_new()};
    tenant->is_putting_volume = true;
    json_t *order =
        json_pack("{s:s, s:I}", "kind", "volume", "bytes_max",
                  (json_int_t)MIN(volumes_room(tenant, name), (int64_t)VMM_VOLUME_BYTES_MAX));
    putting->import = import_begin(putting->id, order, ends[0], on_imported, putting);
    body_pump_begin(request, ends[1], &hooks, putting);
}

/* The guest's own mounts, and the agent's, lie in these. */
static bool is_mount_point(const char *path) {
    static const char *const taken[] = {"/dev/", "/proc/", "/run/", "/sys/"};
    AUTO_FREE char *enclosed = format_string("%s/", path);
    for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
        if (after_prefix(enclosed, taken[i]))
            return false;
    return *path == '/' && !strstr(enclosed, "//") && !strstr(enclosed, "/./") &&
           !strstr(enclosed, "/../") && !equal(path, "/etc") && !equal(path, "/tmp");
}

static bool overlaps(const json_t *volumes, const char *path) {
    AUTO_FREE char *own = format_string("%s/", path);
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        AUTO_FREE char *other =
            format_string("%s/", json_get_string(json_array_get(volumes, i), "path"));
        if (after_prefix(own, other) || after_prefix(other, own))
            return true;
    }
    return false;
}

static json_t *plan_volume(const struct tenant *tenant, json_t *wanted, json_t *volumes) {
    static const struct field fields[] = {{"name", FIELD_STRING, 1, NAME_BYTES_MAX},
                                          {"path", FIELD_STRING, 1, NAME_BYTES_MAX},
                                          {"id", FIELD_SHOWN},
                                          {0}};
    struct failure failure;
    if (!json_is_object(wanted) || !json_object_get(wanted, "name") ||
        !json_object_get(wanted, "path"))
        return problem_new(INVALID_REQUEST, "each of \"volumes\" has a \"name\" and a \"path\"");
    if (fields_check_at(fields, "volumes", wanted, &failure) < 0)
        return problem_new(INVALID_REQUEST, "%s", failure.text);
    AUTO_FREE char *name = lower_case(copy_string(json_get_string(wanted, "name") ?: "")),
                   *path = copy_string(json_get_string(wanted, "path") ?: "");
    if (strlen(path) > 1 && path[strlen(path) - 1] == '/')
        path[strlen(path) - 1] = '\0';
    const json_t *volume = json_object_get(volumes_of(tenant), name);
    if (!volume)
        return problem_new(NOT_FOUND, "\"volumes\": the tenant %s has no volume \"%s\"",
                           tenant->name, name);
    if (!is_mount_point(path) || overlaps(volumes, path))
        return problem_new(
            INVALID_REQUEST,
            "\"volumes\": %s is not a plain absolute path apart from the system's and the others'",
            path);
    json_array_append_new(volumes, json_pack("{s:s, s:s, s:O}", "name", name, "path", path, "id",
                                             json_object_get(volume, "id")));
    return NULL;
}

json_t *plan_volumes(const struct tenant *tenant, const json_t *wanted, json_t *settings) {
    json_t *volumes = json_array(), *problem = NULL;
    json_object_set_new(settings, "volumes", volumes);
    if (json_array_size(wanted) > VMM_VOLUMES_MAX)
        return problem_new(TOO_LARGE, "\"volumes\": a session may have %d", VMM_VOLUMES_MAX);
    for (size_t i = 0; i < json_array_size(wanted) && !problem; i++)
        problem = plan_volume(tenant, json_array_get(wanted, i), volumes);
    struct failure failure;
    return !problem && replication_require(settings, &failure) < 0 ? problem_from_store(&failure)
                                                                   : problem;
}
