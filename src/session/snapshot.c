#include "session/snapshot.h"

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "isolation/folder.h"
#include "isolation/workspace.h"
#include "session/admission.h"
#include "session/errand.h"
#include "session/pause.h"
#include "session/records.h"
#include "session/resume.h"
#include "session/stillness.h"
#include "snapshot/index.h"
#include "snapshot/saving.h"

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
    struct resources room; /* that admission counts for the archive */
    json_t *header;        /* as much of it as an index needs */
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
    session_note_snapshotting(session, false);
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

/* The guest decides how large it grows, so it counts as a disk does. */
static void make_archive(struct taking *taking, struct failure *failure) {
    uint64_t disk = session_limit(taking->errand.session, "disk_bytes");
    const struct resources room = {.of[RESOURCE_DISK] = disk + disk / 4 + ARCHIVE_SLACK};
    if (admission_check_host(taking->tenant, &room, failure) < 0) {
        failure->error = -EAGAIN;
        return;
    }
    taking->room = room;
    admission_take(taking->tenant, &room);
    taking->archive = draft_create(NULL);
    if (taking->archive < 0)
        fail_because(failure, taking->archive, "cannot write the session's files");
}

static void on_awake(void *userdata, const struct failure *given) {
    struct taking *taking = userdata;
    struct session *session = taking->errand.session;
    struct failure failure = given ? *given : (struct failure){0};
    if (!session_is_live(session))
        fail(&failure, -ESHUTDOWN, "the session has ended");
    if (!failure.error && !taking->order.is_full)
        make_archive(taking, &failure);
    if (failure.error) {
        finish(taking, &failure);
        return;
    }
    session_note_snapshotting(session, true);
    if (taking->order.is_full)
        session_capture(session, true, on_captured, taking);
    else
        workspace_pack(session->sandbox, taking->archive, taking->room.of[RESOURCE_DISK], on_read,
                       taking);
}

static void begin(struct errand *errand) {
    struct taking *taking = CONTAINER_OF(errand, struct taking, errand);
    session_wake(errand->session, taking->order.actor, on_awake, taking);
}

void session_snapshot(struct session *session, const struct snapshot_order *order,
                      snapshot_callback *callback, void *userdata) {
    struct taking *taking = NEW(struct taking);
    *taking = (struct taking){{.wakes = true},
                              *order,
                              tenant_ref(session->tenant),
                              .archive = -1,
                              .callback = callback,
                              .userdata = userdata};
    errand_queue(&taking->errand, session, begin);
}
