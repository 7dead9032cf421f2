#include "core/session/snapshot.h"

#include "core/sandbox/folder.h"
#include "core/session/admission.h"
#include "core/session/operation.h"
#include "core/session/packing.h"
#include "core/session/pause.h"
#include "core/session/quiesce.h"
#include "core/session/records.h"
#include "core/session/stored_copy.h"
#include "core/snapshot/index.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/storage/saving.h"

/* Of an archive, beyond the disk and its headers: files of the image that were renamed. */
#define ARCHIVE_SLACK (2 * GIB)

/* The steps follow each other from the bottom of this file to its top. */
struct taking {
    struct errand errand;
    struct snapshot_order order;
    struct tenant *tenant;
    char id[SNAPSHOT_ID_CAPACITY];
    struct capture *capture;
    int archive;
    uint64_t archive_room;
    struct stored_copy copy; /* of a session that is in the store */
    struct resources room;   /* that admission counts for those two */
    json_t *header;          /* as much of it as an index needs */
    snapshot_callback *callback;
    void *userdata;
};

static void finish(struct taking *taking, const struct failure *failure) {
    taking->callback(taking->userdata, failure ? NULL : json_object_get(taking->header, "summary"),
                     failure);
    errand_end(&taking->errand);
    admission_release(taking->tenant, &taking->room);
    tenant_unref(taking->tenant);
    capture_unref(taking->capture);
    stored_copy_release(&taking->copy);
    close_fd(&taking->archive);
    json_decref(taking->header);
    free(taking);
}

static void on_told(void *taking, json_t *rows, const struct failure *failure) {
    finish(taking, NULL);
}

static void on_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct taking *taking = userdata;
    if (failure) {
        store_remove(taking->tenant->name, SNAPSHOTS_FOLDER, taking->id, NULL, NULL);
        finish(taking, failure);
    } else {
        shared_tell(
            &(struct shared_change){&snapshots_table, taking->id, json_incref(taking->header)},
            on_told, taking);
    }
}

/* From the capture on, it no longer matters whether the session lives. */
static void on_saved(void *userdata, json_t *header, const struct failure *failure) {
    struct taking *taking = userdata;
    if (failure) {
        finish(taking, failure);
        return;
    }
    json_t *summary = json_object_get(header, "summary");
    taking->header = json_pack("{s:O, s:O, s:O*}", "summary", summary, "expires_us",
                               json_object_get(header, "expires_us"), "number",
                               json_object_get(header, "number"));
    struct transaction *transaction = transaction_new_durable();
    index_add(header, transaction);
    audit_add(transaction,
              session_entry(taking->errand.session, "snapshot.created", taking->order.actor,
                            json_pack("{s:s, s:O, s:O, s:O}", "snapshot", taking->id,
                                      "snapshot_kind", json_object_get(summary, "kind"), "bytes",
                                      json_object_get(summary, "bytes"), "expires_at",
                                      json_object_get(summary, "expires_at"))));
    if (taking->order.claim)
        idempotency_record(taking->order.claim, summary, transaction);
    transaction_commit(transaction, on_recorded, taking);
}

static json_t *summarize(const struct taking *taking, uint64_t now) {
    static const char *const told[] = {"tenant",   "image", "image_digest",
                                       "image_id", "size",  "labels"};
    const struct session *session = taking->errand.session;
    json_t *summary = json_pack("{s:s, s:s, s:s, s:s, s:s}", "id", taking->id, "kind",
                                taking->order.is_full ? "full" : "workspace", "session",
                                session->id, "created_at", format_time(now).text, "expires_at",
                                format_time(now + taking->order.lifetime).text);
    for (size_t i = 0; i < ARRAY_SIZE(told); i++)
        json_object_set(summary, told[i], json_object_get(session->settings, told[i]));
    json_object_set_new(summary, "name", json_string(taking->order.name));
    if (taking->order.is_full)
        json_object_set(summary, "volumes", json_object_get(session->settings, "volumes"));
    return summary;
}

static void on_read(void *userdata, const struct failure *failure) {
    struct taking *taking = userdata;
    struct session *session = taking->errand.session;
    if (session->state == SESSION_SNAPSHOTTING)
        session_note_snapshotting(session, false);
    if (taking->copy.sandbox)
        sandbox_destroy(taking->copy.sandbox, 0, NULL, NULL);
    if (failure) {
        finish(taking, failure);
        return;
    }
    uint64_t now = wall_now();
    strcpy(taking->id, SNAPSHOT_ID_PREFIX);
    random_id(taking->id + strlen(taking->id), sizeof taking->id - strlen(taking->id));
    store_save(&(struct save_order){taking->tenant, SNAPSHOTS_FOLDER, taking->id,
                                    session_header(session, now + taking->order.lifetime,
                                                   summarize(taking, now)),
                                    taking->capture, session_layer_shape(session), taking->archive},
               on_saved, taking);
}

static void on_captured(void *userdata, struct capture *capture, const struct failure *failure) {
    ((struct taking *)userdata)->capture = capture;
    on_read(userdata, failure);
}

static void on_fetched(void *userdata, const struct failure *failure) {
    struct taking *taking = userdata;
    on_captured(taking, failure ? NULL : capture_ref(taking->copy.stored->capture), failure);
}

static void pack(void *userdata, const struct failure *failure) {
    struct taking *taking = userdata;
    struct session *session = taking->errand.session;
    if (failure)
        on_read(taking, failure);
    else
        session_pack(session, session->sandbox ?: taking->copy.sandbox, taking->archive,
                     taking->archive_room, on_read, taking);
}

/* The guest decides how large the archive grows, so it counts as a disk does. */
static int prepare_packing(struct taking *taking, struct failure *failure) {
    struct session *session = taking->errand.session;
    uint64_t disk = session_limit(session, "disk_bytes");
    struct resources room = session->sandbox ? (struct resources){0} : session_needs(session);
    room.of[RESOURCE_SESSIONS] = 0;
    room.of[RESOURCE_DISK] += taking->archive_room = disk + disk / 4 + ARCHIVE_SLACK;
    if (!session->sandbox && stored_copy_check(&taking->copy, session, failure) < 0)
        return failure->error;
    if (admission_check_host(taking->tenant, &room, failure) < 0)
        return failure->error = -EAGAIN;
    taking->room = room;
    admission_take(taking->tenant, &room);
    taking->archive = draft_create(NULL);
    return taking->archive < 0
               ? fail_because(failure, taking->archive, "cannot write the session's files")
               : 0;
}

static void begin(struct errand *errand) {
    struct taking *taking = CONTAINER_OF(errand, struct taking, errand);
    struct session *session = errand->session;
    const struct layer_shape shape = session_layer_shape(session);
    bool is_full = taking->order.is_full, is_paused = session->state == SESSION_PAUSED;
    struct failure failure;
    fail(&failure, -ESHUTDOWN, "the session has ended");
    if (!session_is_live(session) || (!is_full && prepare_packing(taking, &failure) < 0)) {
        finish(taking, &failure);
        return;
    }
    if (!is_paused)
        session_note_snapshotting(session, true);

    if (!session->sandbox && is_full)
        stored_copy_fetch(&taking->copy, session, on_fetched, taking);
    else if (!session->sandbox)
        stored_copy_start(&taking->copy, false, pack, taking);
    else if (!is_full)
        pack(taking, NULL);
    else if (is_paused)
        sandbox_capture(session->sandbox, &shape, true, on_captured, taking);
    else
        session_capture(session, true, on_captured, taking);
}

void session_snapshot(struct session *session, const struct snapshot_order *order,
                      snapshot_callback *callback, void *userdata) {
    struct taking *taking = NEW(struct taking);
    *taking = (struct taking){.order = *order,
                              .tenant = tenant_ref(session->tenant),
                              .archive = -1,
                              .callback = callback,
                              .userdata = userdata};
    errand_queue(&taking->errand, session, begin);
}
