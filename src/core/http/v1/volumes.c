#include "core/http/v1/volumes.h"

#include <sys/socket.h>

#include "core/fleet/membership.h"
#include "core/fleet/parking.h"
#include "core/http/server/auth.h"
#include "core/http/server/body_pump.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/sessions.h"
#include "core/image/artifacts.h"
#include "core/image/importer.h"
#include "core/image/replication.h"
#include "core/image/volumes.h"
#include "core/session/writers.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/fleet/members.h"
#include "lib/fleet/settings.h"
#include "lib/text.h"

const struct field volume_fields[] = {
    {"name", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"size_bytes", FIELD_INTEGER, VOLUME_SIZE_MIN, VMM_VOLUME_BYTES_MAX},
    {0},
};

/* It outlives its request if the client leaves. */
struct putting {
    struct request *request;
    struct import *import;
    bool is_over;
};

static json_t *describe(const json_t *volume) {
    return json_pack("{s:O, s:O, s:O, s:O*, s:O*, s:s}", "name", json_object_get(volume, "name"),
                     "id", json_object_get(volume, "id"), "bytes", json_object_get(volume, "bytes"),
                     "size_bytes", json_object_get(volume, "size"), "writer",
                     json_object_get(json_object_get(volume, "writer"), "session"), "created_at",
                     format_time(json_get_integer(volume, "created")).text);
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

static json_t *problem_from_change(const struct tenant *tenant, const char *name,
                                   const struct failure *failure) {
    const json_t *volume = json_object_get(volumes_of(tenant), name);
    const char *writer = json_get_string(json_object_get(volume, "writer"), "session");
    enum problem problem = failure->error == -EFBIG    ? TOO_LARGE
                           : failure->error == -EINVAL ? INVALID_REQUEST
                           : failure->error == -ENOSYS ? NOT_SUPPORTED
                                                       : INTERNAL;
    if (failure->error == -ESTALE)
        return writer ? problem_new(INVALID_STATE, "the session %s writes to %s. End it first",
                                    writer, name)
                      : problem_new(INVALID_STATE, "%s", failure->text);
    return problem == INTERNAL ? problem_from_host(failure)
                               : problem_new(problem, "the volume: %s", failure->text);
}

WAITS static void change_and_reply(struct request *request, struct volume_change change) {
    struct failure failure;
    change.actor = request->token->id;
    if (volume_change(request->tenant, request->parameters[1], change, &failure) < 0)
        reply_problem(request,
                      problem_from_change(request->tenant, request->parameters[1], &failure));
    else
        reply_empty(request, 204);
}

void delete_volume(struct request *request) {
    if (!find_or_refuse(request))
        return;
    volume_await(request->tenant, request->parameters[1], false);
    change_and_reply(request,
                     (struct volume_change){json_pack("{s:n}", "writer"), NULL, "volume.deleted"});
}

/* Only its own host can tell of one that has never been in the store. */
static bool may_still_write(const json_t *writer) {
    const char *host = json_get_string(writer, "host");
    const struct member *member = fleet_is_on() ? member_find(host) : NULL;
    return session_lives_anywhere(json_get_string(writer, "session")) ||
           (member && member->state != MEMBER_LOST && !equal(host, membership_name()));
}

/* For a writer whose host is lost, or whose commit keeps failing. */
void release_volume(struct request *request) {
    const json_t *volume = find_or_refuse(request);
    json_t *writer = json_object_get(volume, "writer");
    const char *id = json_get_string(writer, "session");
    if (!volume)
        return;
    if (!writer)
        reply_empty(request, 204);
    else if (may_still_write(writer))
        refuse(request, INVALID_STATE,
               "the session %s still has it. Delete that session; or if its commit fails, ask its "
               "host %s",
               id, json_get_string(writer, "host"));
    else
        change_and_reply(request,
                         (struct volume_change){json_pack("{s:O}", "writer", writer),
                                                json_pack("{s:n}", "writer"), "volume.released"});
}

static json_t *check_put(const struct tenant *tenant, const char *name, uint64_t bytes) {
    struct failure failure = {.error = -ESTALE};
    const json_t *old = json_object_get(volumes_of(tenant), name);
    if (!tenant_name_is_valid(name))
        return problem_new(INVALID_REQUEST,
                           "a volume's name is up to %d letters, digits and \"-_.\"",
                           TENANT_NAME_MAX);
    if (!old && json_object_size(volumes_of(tenant)) >= TENANT_VOLUMES_MAX)
        return problem_new(TOO_LARGE, "a tenant may have %d volumes", TENANT_VOLUMES_MAX);
    if (json_object_get(old, "writer"))
        return problem_from_change(tenant, name, &failure);
    if (volumes_room(tenant, name) < (bytes == SIZE_UNKNOWN ? 1 : (int64_t)MIN(bytes, INT64_MAX)))
        return problem_new(TOO_LARGE, "the tenant has %ld of its volume_bytes left",
                           MAX(volumes_room(tenant, name), 0));
    return imports_check_room(&failure) < 0
               ? problem_new(failure.error == -EBUSY ? CAPACITY_UNAVAILABLE : DISK_FULL, "%s",
                             failure.text)
               : NULL;
}

static void on_closed(void *userdata, bool was_cut_short) {
    struct putting *putting = userdata;
    putting->request = NULL;
    if (putting->is_over)
        free(putting);
    else if (putting->import)
        import_cancel(putting->import, "the client has left");
}

/* `input` is -1 for an empty one, which replaces none. A `size` of zero leaves that open. */
WAITS static void store(struct putting *putting, const char *given, int input, uint64_t size) {
    struct tenant *tenant = tenant_ref(putting->request->tenant);
    AUTO_FREE char *name = copy_string(given), *actor = copy_string(putting->request->token->id);
    AUTO_JSON json_t *answer = NULL;
    struct future imported = {0};
    struct failure failure;
    uint64_t id = artifact_new();
    json_t *order =
        json_pack("{s:s, s:I}", "kind", "volume", "bytes_max",
                  (json_int_t)MIN(volumes_room(tenant, name), (int64_t)VMM_VOLUME_BYTES_MAX));
    putting->import = import_begin(id, order, input, future_set_json, &imported);
    int result = future_await(&imported, &answer, &failure);
    putting->import = NULL;
    result = result ?: replication_upload(id, NULL, &failure);
    if (result == 0 && putting->request)
        result = volume_change(
            tenant, name,
            (struct volume_change){
                json_pack("{s:n}", input < 0 ? "id" : "writer"),
                json_pack("{s:s, s:I, s:I, s:I, s:o, s:n}", "name", name, "id", (json_int_t)id,
                          "bytes", (json_int_t)MAX(json_get_integer(answer, "bytes"), 0), "created",
                          (json_int_t)wall_now(), "size",
                          size ? json_integer((json_int_t)(size - size % MIB)) : json_null(),
                          "written_under"),
                "volume.put", actor, .needs = json_get_integer(answer, "bytes")},
            &failure);
    const json_t *volume = json_object_get(volumes_of(tenant), name);
    if (putting->request && result < 0)
        reply_problem(putting->request, problem_from_change(tenant, name, &failure));
    else if (putting->request && volume)
        reply_json(putting->request, 201, describe(volume));
    else if (putting->request)
        refuse(putting->request, INVALID_STATE, "the volume has been deleted already");
    artifact_release(id);
    tenant->is_putting_volume &= input < 0;
    tenant_unref(tenant);
}

void create_volume(struct request *request) {
    const struct tenant *tenant = choose_tenant(request, request->parameters[0]);
    if (!tenant || !spend_audit(request))
        return;
    AUTO_FREE char *name = lower_case(copy_string(json_get_string(request->body, "name") ?: ""));
    json_t *problem = json_object_get(volumes_of(tenant), name)
                          ? problem_new(INVALID_STATE, "the tenant has a volume %s already", name)
                          : check_put(tenant, name, SIZE_UNKNOWN);
    if (problem)
        reply_problem(request, problem);
    else
        store(&(struct putting){request}, name, -1,
              json_get_integer(request->body, "size_bytes") ?: volume_size(tenant, NULL));
}

void put_volume(struct request *request) {
    static const struct body_pump_hooks hooks = {.closed = on_closed};
    const char *name = lower_case(request->parameters[1]);
    struct tenant *tenant = choose_tenant(request, request->parameters[0]);
    uint64_t size = 0;
    if (!tenant || !spend_audit(request) ||
        !query_number(request, "size_bytes", VOLUME_SIZE_MIN, VMM_VOLUME_BYTES_MAX, &size))
        return;
    int ends[2];
    json_t *problem = check_put(tenant, name, request_body_size(request));
    if (!problem && tenant->is_putting_volume)
        problem = problem_new(RATE_LIMITED, "another of the tenant's volumes is being put");
    if (problem || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        reply_problem(request, problem ?: problem_new(INTERNAL, "cannot make a socket"));
        return;
    }
    struct putting *putting = NEW(struct putting);
    putting->request = request;
    tenant->is_putting_volume = true;
    body_pump_begin(request, ends[1], &hooks, putting);
    store(putting, name, ends[0], size);
    putting->is_over = true;
    if (!putting->request)
        free(putting);
}
