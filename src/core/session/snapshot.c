#include "core/session/snapshot.h"

#include "core/db/idempotency.h"
#include "core/image/volumes.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/lifecycle.h"
#include "core/session/admission.h"
#include "core/session/description.h"
#include "core/session/operation.h"
#include "core/session/quiesce.h"
#include "core/session/records.h"
#include "core/session/stored_copy.h"
#include "core/session/writers.h"
#include "core/snapshot/index.h"
#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"
#include "lib/trace.h"

/* Of an archive, beyond the disk and its headers: files of the image that were renamed. */
#define ARCHIVE_SLACK (2 * GIB)

WAITS static int take_capture(struct session *session, const char *actor,
                              struct capture **ret_capture, json_t **ret_committed,
                              struct failure *failure) {
    if (session->sandbox)
        return session_capture(session, true, actor, ret_capture, ret_committed, failure);
    AUTO_STORED_COPY struct stored_copy copy = {0};
    if (stored_copy_fetch(&copy, session, failure) < 0)
        return failure->error;
    *ret_capture = capture_ref(copy.shape.capture);
    return 0;
}

/* The guest decides how large the archive grows, so it counts as a disk does. A session that is in
 * the store needs room for a copy too, which is never thawed. */
WAITS static int pack_archive(struct session *session, struct reservation *room, int *ret_archive,
                              struct failure *failure) {
    AUTO_STORED_COPY struct stored_copy copy = {0};
    uint64_t disk = session_limit(session, "disk_bytes"), most = disk + disk / 4 + ARCHIVE_SLACK;
    struct resources needs = session->sandbox ? (struct resources){0} : session_needs(session);
    needs.of[RESOURCE_SESSIONS] = 0;
    needs.of[RESOURCE_DISK] += most;
    if (!session->sandbox && stored_copy_check(&copy, session, failure) < 0)
        return failure->error;
    if (admission_check_host(session->tenant, &needs, failure) < 0)
        return failure->error = -EAGAIN;
    reservation_take(room, session->tenant, &needs);
    if ((*ret_archive = draft_create(NULL)) < 0)
        return fail_because(failure, *ret_archive, "cannot write the session's files");
    if (!session->sandbox && stored_copy_start(&copy, session, false, failure) < 0)
        return failure->error;
    return session_pack(session, session->sandbox ?: copy.sandbox, *ret_archive, most, failure);
}

static json_t *make_header(const struct session *session, json_t *committed,
                           const struct snapshot_order *order, const char *id) {
    uint64_t now = wall_now();
    json_t *summary =
        json_pack("{s:s, s:s, s:s, s:s, s:s}", "id", id, "kind",
                  order->is_full ? "full" : "workspace", "session", session->id, "created_at",
                  format_time(now).text, "expires_at", format_time(now + order->lifetime).text);
    json_copy_members(summary, session->settings, "tenant image image_digest image_id size labels");
    json_object_set_new(summary, "name", json_string(order->name));
    if (order->is_full)
        json_object_set_new(summary, "volumes", volumes_for_copy(committed ?: session->settings));
    return session_header(session, committed, now + order->lifetime, summary);
}

WAITS static int record(const struct session *session, const struct snapshot_order *order,
                        const json_t *header, struct failure *failure) {
    trace_stage("record");
    json_t *summary = json_object_get(header, "summary");
    const char *id = json_get_string(summary, "id");
    struct transaction *transaction = transaction_new_durable();
    index_add(header, transaction);
    audit_add(transaction,
              session_entry(session, "snapshot.created", order->actor,
                            json_pack("{s:s, s:O, s:O, s:O}", "snapshot", id, "snapshot_kind",
                                      json_object_get(summary, "kind"), "bytes",
                                      json_object_get(summary, "bytes"), "expires_at",
                                      json_object_get(summary, "expires_at"))));
    if (order->claim)
        idempotency_record(order->claim, summary, transaction);
    if (transaction_commit_and_wait(transaction, NULL, failure) < 0) {
        storage_discard(session_tenant_name(session), SNAPSHOTS_FOLDER, id);
        return failure->error;
    }
    shared_tell(
        &(struct shared_change){&snapshots_table, id,
                                json_pack("{s:O, s:O, s:O*}", "summary", summary, "expires_us",
                                          json_object_get(header, "expires_us"), "number",
                                          json_object_get(header, "number"))});
    return 0;
}

int session_snapshot(struct session *session, const struct snapshot_order *order,
                     json_t **ret_summary, struct failure *failure) {
    AUTO_OPERATION struct operation operation;
    if (operation_begin(&operation, session, OPERATION_SNAPSHOT, failure) < 0 ||
        (order->is_full &&
         volumes_check_old(session->tenant, json_object_get(session->settings, "volumes"),
                           failure) < 0))
        return failure->error;
    AUTO_RESERVATION struct reservation room = {0};
    AUTO_CAPTURE struct capture *capture = NULL;
    AUTO_COMMITTED json_t *committed = NULL;
    AUTO_CLOSE int archive = -1;
    uint64_t quota = tenant_snapshot_bytes(session->tenant);

    session_note_snapshotting(session, true);
    int result = order->is_full ? take_capture(session, order->actor, &capture, &committed, failure)
                                : pack_archive(session, &room, &archive, failure);
    session_note_snapshotting(session, false);
    if (result < 0)
        return result;

    /* From here on, it no longer matters whether the session lives. */
    operation_detach(&operation);
    char id[SNAPSHOT_ID_CAPACITY] = SNAPSHOT_ID_PREFIX;
    random_id(id + strlen(id), sizeof id - strlen(id));
    AUTO_JSON json_t *header = make_header(session, committed, order, id);
    const struct save_order saving = {session_tenant_name(session), SNAPSHOTS_FOLDER, id, quota,
                                      header};
    trace_stage("save");
    result = capture ? capture_save(capture, &saving, failure)
                     : storage_save_archive(&saving, archive, failure);
    if (result < 0 || record(session, order, header, failure) < 0)
        return failure->error;
    *ret_summary = json_incref(json_object_get(header, "summary"));
    return 0;
}
