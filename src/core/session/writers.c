#include "core/session/writers.h"

#include "core/image/artifacts.h"
#include "core/image/replication.h"
#include "core/image/working_copy.h"
#include "core/sandbox/lifecycle.h"
#include "core/session/fleet_interface.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"

#define POLL (20 * MILLISECOND)
#define WAIT_PATIENCE (2 * MINUTE)
#define RETRY_PERIOD_MAX (10 * MINUTE)

/* As keys: the volumes that a create on this host is copying. */
static json_t *reserved;
static bool is_reviewing, needs_review;

static json_t *volume_of(const struct tenant *tenant, const json_t *attachment) {
    return json_object_get(volumes_of(tenant), json_get_string(attachment, "name"));
}

static const char *writer_of(const json_t *volume) {
    return json_get_string(json_object_get(volume, "writer"), "session");
}

static bool is_written_here(const json_t *volume) {
    return equal(json_get_string(json_object_get(volume, "writer"), "host"),
                 isolation_settings()->host) ||
           (writer_of(volume) && !fleet);
}

static int fail_taken(const json_t *volume, const char *name, struct failure *failure) {
    return fail(failure, -EBUSY,
                "\"volumes\": %s has one writer at a time, and %s%s has it. End that session, or "
                "attach the volume as \"private\"",
                name, writer_of(volume) ? "" : "another create", writer_of(volume) ?: "");
}

static int fail_lost(const json_t *attachment, struct failure *failure) {
    return fail(failure, -EBUSY, "the volume %s has been taken from this session",
                json_get_string(attachment, "name"));
}

void working_copies_release(struct working_copies *copies) {
    for (size_t i = 0; i < json_array_size(copies->volumes); i++)
        artifact_release(json_get_integer(json_array_get(copies->volumes, i), "working_copy"));
    for (size_t i = 0; i < json_array_size(copies->reserved); i++)
        json_object_del(reserved, json_string_value(json_array_get(copies->reserved, i)));
    json_decref(copies->volumes);
    json_decref(copies->reserved);
    *copies = (struct working_copies){0};
}

WAITS static int prepare(struct tenant *tenant, json_t *attachment, const char *id,
                         struct working_copies *copies, struct failure *failure) {
    const char *name = json_get_string(attachment, "name");
    AUTO_JSON json_t *volume = json_incref(volume_of(tenant, attachment));
    AUTO_FREE char *key = shared_key(tenant->number, name);
    if (id && !equal(writer_of(volume), id))
        return fail_lost(attachment, failure);
    if (!id && (writer_of(volume) || json_object_get(reserved, key)))
        return fail_taken(volume, name, failure);
    reserved = reserved ?: json_object();
    json_object_set_new(reserved, key, json_true());
    json_array_append_new(copies->reserved, json_string(key));

    uint64_t working_copy;
    int64_t size = json_get_integer(attachment, "size_bytes"),
            room = MAX(size - json_get_integer(volume, "bytes"), (int64_t)VOLUME_SIZE_MIN);
    int result =
        working_copy_make(volume, json_get_integer(attachment, "id"), size, &working_copy, failure);
    json_object_update_new(attachment,
                           json_pack("{s:I, s:I, s:b}", "working_copy", (json_int_t)working_copy,
                                     "room_bytes", (json_int_t)room, "is_new",
                                     !json_object_get(volume, "written_under")));
    return result;
}

int writers_prepare(struct tenant *tenant, const json_t *settings, const char *id,
                    struct working_copies *copies, struct shape *shape, struct failure *failure) {
    if (!written_volume_bytes(settings))
        return 0;
    *copies =
        (struct working_copies){json_deep_copy(json_object_get(settings, "volumes")), json_array()};
    shape->volumes = shape->volumes ? copies->volumes : NULL;
    for (size_t i = 0; i < json_array_size(copies->volumes); i++) {
        json_t *attachment = json_array_get(copies->volumes, i);
        shape->written_bytes =
            MAX(shape->written_bytes, (uint64_t)json_get_integer(attachment, "size_bytes"));
        if (json_get_bool(attachment, "writable") &&
            prepare(tenant, attachment, id, copies, failure) < 0)
            return failure->error;
    }
    return 0;
}

WAITS static int begin(struct session *session, const json_t *attachment, struct failure *failure) {
    struct tenant *tenant = session->tenant;
    const char *name = json_get_string(attachment, "name");
    const json_t *volume = volume_of(tenant, attachment);
    bool resumes = equal(writer_of(volume), session->id);
    int64_t needs =
        resumes ? 0 : volume_writer_needs(volume, json_get_integer(attachment, "size_bytes"));
    json_t *writer = json_pack("{s:s, s:s, s:O, s:O, s:b}", "session", session->id, "host",
                               isolation_settings()->host, "working_copy",
                               json_object_get(attachment, "working_copy"), "base",
                               json_object_get(attachment, "id"), "is_brief",
                               json_object_get(session->settings, "purpose") != NULL);
    json_t *expected =
        resumes ? json_pack("{s:O}", "writer", json_object_get(volume, "writer"))
                : json_pack("{s:n, s:O}", "writer", "id", json_object_get(attachment, "id"));
    int result =
        volume_change(tenant, name,
                      (struct volume_change){expected,
                                             json_pack("{s:o, s:O}", "writer", writer, "size",
                                                       json_object_get(attachment, "size_bytes")),
                                             .needs = needs},
                      failure);
    if (result == -ESTALE)
        return failure->error = -EBUSY;
    /* The change may land all the same. */
    if (result < 0)
        writers_review();
    return result ?: task_check(failure);
}

int writers_begin(struct session *session, const struct working_copies *copies,
                  struct failure *failure) {
    for (size_t i = 0; i < json_array_size(copies->volumes); i++) {
        const json_t *attachment = json_array_get(copies->volumes, i);
        if (json_get_bool(attachment, "writable") &&
            (task_check(failure) < 0 || begin(session, attachment, failure) < 0))
            return failure->error;
    }
    return 0;
}

WAITS static int commit(struct session *session, json_t *attachment, const char *actor,
                        struct failure *failure) {
    struct tenant *tenant = session->tenant;
    AUTO_JSON json_t *volume = json_incref(volume_of(tenant, attachment));
    if (!equal(writer_of(volume), session->id))
        return fail_lost(attachment, failure);
    uint64_t version;
    int result = working_copy_commit(tenant_ref(tenant), volume, false, actor, &version, failure);
    AUTO_JSON json_t *bytes = json_incref(json_object_get(volume_of(tenant, attachment), "bytes"));
    tenant_unref(tenant);
    artifact_release(json_get_integer(attachment, "id"));
    json_object_set_new(attachment, "id", json_integer((json_int_t)version));
    json_object_set(attachment, "bytes", bytes);
    return result ?: task_check(failure);
}

int writers_commit(struct session *session, const char *actor, json_t **ret_settings,
                   struct failure *failure) {
    if (!written_volume_bytes(session->settings) || task_check(failure) < 0)
        return task_check(failure);
    artifacts_hold_for(*ret_settings = json_deep_copy(session->settings));
    const json_t *volumes = json_object_get(*ret_settings, "volumes");
    for (size_t i = 0; i < json_array_size(volumes); i++)
        if (json_get_bool(json_array_get(volumes, i), "writable") &&
            commit(session, json_array_get(volumes, i), actor, failure) < 0)
            return failure->error;
    return 0;
}

void committed_release(json_t **settings) {
    artifacts_release_for(*settings);
    json_decref(*settings);
}

json_t *volumes_for_copy(const json_t *settings) {
    json_t *volumes = json_deep_copy(json_object_get(settings, "volumes"));
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        json_t *attachment = json_array_get(volumes, i);
        if (json_object_del(attachment, "writable") == 0)
            json_object_set_new(attachment, "private", json_true());
        json_object_del(attachment, "size_bytes");
    }
    return volumes;
}

/* Takes `writer`, which is NULL for none. */
WAITS static int set_writer(struct tenant *tenant, const json_t *volume, json_t *writer,
                            struct failure *failure) {
    return volume_change(
        tenant, json_get_string(volume, "name"),
        (struct volume_change){json_pack("{s:O}", "writer", json_object_get(volume, "writer")),
                               json_pack("{s:o?}", "writer", writer)},
        failure);
}

WAITS static int drop_copy(struct tenant *tenant, const json_t *volume, struct failure *failure) {
    return set_writer(
        tenant, volume,
        json_pack("{s:s, s:s}", "session", writer_of(volume), "host", isolation_settings()->host),
        failure);
}

WAITS static int finish(struct tenant *tenant, const json_t *volume, bool was_stored,
                        struct failure *failure) {
    if (was_stored || !working_copy_exists(json_object_get(volume, "writer")))
        return set_writer(tenant, volume, NULL, failure);
    uint64_t version;
    int result = working_copy_commit(tenant, volume, true, ACTOR_SYSTEM, &version, failure);
    artifact_release(version);
    return result;
}

/* A working copy on another host is that of a later life of the session. */
WAITS static void settle(const struct session *session, bool has_ended) {
    struct tenant *tenant = tenant_find(session_tenant_name(session));
    if (!tenant || !written_volume_bytes(session->settings))
        return;
    AUTO_JSON json_t *attachments = json_incref(json_object_get(session->settings, "volumes"));
    struct failure failure;
    tenant_ref(tenant);
    for (size_t i = 0; i < json_array_size(attachments); i++) {
        AUTO_JSON json_t *volume = json_incref(volume_of(tenant, json_array_get(attachments, i)));
        bool has_copy = json_object_get(json_object_get(volume, "writer"), "working_copy");
        if (!equal(writer_of(volume), session->id) ||
            (has_copy ? !is_written_here(volume) : !has_ended))
            continue;
        if ((has_ended ? finish(tenant, volume, *session->stored_as, &failure)
                       : drop_copy(tenant, volume, &failure)) < 0 &&
            failure.error != -ESTALE) {
            log_warning("session %s: %s", session->id, failure.text);
            writers_review();
        }
    }
    tenant_unref(tenant);
}

void writers_drop_copies(struct session *session) {
    settle(session, false);
}

void writers_finish(const struct session *session) {
    settle(session, true);
}

static bool is_finishing(const json_t *volume) {
    const struct session *session = writer_of(volume) ? session_in_memory(writer_of(volume)) : NULL;
    const json_t *writer = json_object_get(volume, "writer");
    return json_get_bool(writer, "is_brief") ||
           (session ? !session_is_live(session)
                    : is_written_here(volume) && json_object_get(writer, "working_copy"));
}

static bool is_on_its_way(const json_t *volume) {
    return json_object_get(volume, "size") &&
           !replication_is_at_hand(json_get_integer(volume, "id"));
}

void volume_await(struct tenant *tenant, const char *name, bool needs_version) {
    uint64_t deadline = monotonic_now() + WAIT_PATIENCE;
    do {
        const json_t *volume = json_object_get(volumes_of(tenant), name);
        if (!is_finishing(volume) && !(needs_version && is_on_its_way(volume)))
            return;
    } while (monotonic_now() < deadline && task_sleep(POLL, IGNORED) == 0);
}

/* Returns whether it has to be looked at again. */
WAITS static bool review_volume(struct tenant *tenant, const json_t *volume) {
    struct failure failure;
    const char *id = writer_of(volume);
    if (!is_written_here(volume))
        return false;
    const struct session *session = session_in_memory(id);
    bool has_copy = json_object_get(json_object_get(volume, "writer"), "working_copy");
    if (session && (!session_is_live(session) || session->operation))
        return true;
    int result = session ? (has_copy && !session->sandbox ? drop_copy(tenant, volume, &failure) : 0)
                 : has_copy || !fleet || !fleet->lives_anywhere(id)
                     ? finish(tenant, volume, false, &failure)
                     : 0;
    if (result < 0)
        log_warning("session %s: %s", id, failure.text);
    return result < 0;
}

WAITS static void review(void *unused) {
    /* A sandbox that the last daemon left may still be writing. */
    for (uint64_t began = monotonic_now(); sandboxes_cleanup_lag() >= monotonic_now() - began;)
        task_sleep(POLL, IGNORED);
    for (uint64_t rest = SECOND; needs_review; rest = MIN(2 * rest, RETRY_PERIOD_MAX)) {
        AUTO_JSON json_t *all = json_object();
        const char *tenant_name, *name;
        json_t *volumes, *volume;
        needs_review = false;
        LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link)
            json_object_set_new(all, tenant->name, json_copy(volumes_of(tenant)));
        json_object_foreach (all, tenant_name, volumes) {
            struct tenant *tenant = tenant_find(tenant_name);
            if (!tenant)
                continue;
            tenant_ref(tenant);
            json_object_foreach (volumes, name, volume)
                if (volume == json_object_get(volumes_of(tenant), name) &&
                    review_volume(tenant, volume))
                    needs_review = true;
            tenant_unref(tenant);
        }
        if (needs_review)
            task_sleep(rest, IGNORED);
    }
    is_reviewing = false;
}

void writers_review(void) {
    needs_review = true;
    if (is_reviewing)
        return;
    is_reviewing = true;
    task_start(review, NULL);
}
