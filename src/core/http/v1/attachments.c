#include "core/http/v1/attachments.h"

#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/v1/sessions.h"
#include "core/image/replication.h"
#include "core/image/volumes.h"
#include "core/sandbox/backend.h"
#include "core/session/operation.h"
#include "core/session/quiesce.h"
#include "core/session/writers.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

void await_volumes(struct tenant *tenant, const json_t *body) {
    AUTO_JSON json_t *wanted =
        json_incref(json_object_get(body, "volumes")
                        ?: json_object_get(json_object_get(tenant->policy, "defaults"), "volumes"));
    for (size_t i = 0; i < MIN(json_array_size(wanted), VMM_VOLUMES_MAX); i++) {
        AUTO_FREE char *name =
            lower_case(copy_string(json_get_string(json_array_get(wanted, i), "name") ?: ""));
        volume_await(tenant, name, true);
    }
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

static json_t *plan_access(const struct tenant *tenant, const json_t *volume, const json_t *wanted,
                           json_t *attachment) {
    const char *name = json_get_string(volume, "name"),
               *written_under = json_get_string(volume, "written_under");
    bool is_private = json_get_bool(wanted, "private");
    int64_t size = volume_size(tenant, volume);
    /* The host never parses what a guest has written. */
    if (equal(written_under, "kvm") && isolation->has_mounted_disk)
        return problem_new(NOT_SUPPORTED,
                           "\"volumes\": %s was written under KVM, and this host uses %s", name,
                           isolation->name);
    if (is_private && json_get_bool(wanted, "writable"))
        return problem_new(INVALID_REQUEST, "\"volumes\": %s is either \"writable\" or \"private\"",
                           name);
    if (is_private && !written_under)
        return problem_new(INVALID_STATE,
                           "\"volumes\": %s can be \"private\" once a writer has committed it",
                           name);
    if (is_private && !equal(written_under, isolation->name))
        return problem_new(NOT_SUPPORTED,
                           "\"volumes\": %s can be \"private\" only under %s, like its last writer",
                           name, written_under);
    if (is_private)
        json_object_set_new(attachment, "private", json_true());
    if (!json_get_bool(wanted, "writable"))
        return NULL;
    json_object_update_new(
        attachment, json_pack("{s:b, s:I}", "writable", true, "size_bytes", (json_int_t)size));
    size = volume_writer_needs(volume, size);
    return volumes_room(tenant, name) < size
               ? problem_new(TOO_LARGE,
                             "\"volumes\": %s may grow to %ld bytes, and the tenant has %ld of its "
                             "volume_bytes left",
                             name, size, MAX(volumes_room(tenant, name), 0))
               : NULL;
}

static json_t *plan_volume(const struct tenant *tenant, json_t *wanted, json_t *volumes) {
    static const struct field fields[] = {{"name", FIELD_STRING, 1, NAME_BYTES_MAX},
                                          {"path", FIELD_STRING, 1, NAME_BYTES_MAX},
                                          {"writable", FIELD_BOOLEAN},
                                          {"private", FIELD_BOOLEAN},
                                          {"id", FIELD_SHOWN},
                                          {"bytes", FIELD_SHOWN},
                                          {"size_bytes", FIELD_SHOWN},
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
    json_t *attachment = json_pack("{s:s, s:s}", "name", name, "path", path);
    json_copy_members(attachment, volume, "id bytes");
    json_array_append_new(volumes, attachment);
    return plan_access(tenant, volume, wanted, attachment);
}

json_t *plan_volumes(const struct tenant *tenant, const json_t *wanted, json_t *settings) {
    json_t *volumes = json_array(), *problem = NULL;
    json_object_set_new(settings, "volumes", volumes);
    if (json_array_size(wanted) > VMM_VOLUMES_MAX)
        return problem_new(TOO_LARGE, "\"volumes\": a session may have %d", VMM_VOLUMES_MAX);
    for (size_t i = 0; i < json_array_size(wanted) && !problem; i++)
        problem = plan_volume(tenant, json_array_get(wanted, i), volumes);
    struct failure failure;
    if (!problem && volumes_check_old(tenant, volumes, &failure) < 0)
        return problem_new(TOO_LARGE, "\"volumes\": %s", failure.text);
    return !problem && replication_require(settings, &failure) < 0 ? problem_from_store(&failure)
                                                                   : problem;
}

/* One in the store has been committed on its way there. */
void commit_volumes(struct request *request) {
    struct session *session = request->session;
    AUTO_OPERATION struct operation operation = {0};
    AUTO_COMMITTED json_t *committed = NULL;
    struct failure failure;
    if (!written_volume_bytes(session->settings))
        refuse(request, INVALID_STATE, "the session has no volume that is \"writable\"");
    else if (!spend_audit(request))
        return;
    else if (operation_begin(&operation, session, OPERATION_COMMIT, &failure) < 0 ||
             (session->sandbox &&
              session_capture(session, true, request->token->id, NULL, &committed, &failure) < 0))
        reply_problem(request, problem_from_operation(request, &failure));
    else
        reply_empty(request, 204);
}
