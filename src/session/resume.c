#include "session/resume.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "library/cargo.h"
#include "library/parcels.h"
#include "session/admission.h"
#include "session/errand.h"
#include "session/fleet/parking.h"
#include "session/pause.h"
#include "session/pool.h"
#include "session/records.h"
#include "session/stillness.h"
#include "snapshot/stored.h"

/* The steps follow each other from the bottom of this file to its top. */
struct waking {
    struct session *session;
    const char *actor;
    struct resources held_before;
    uint64_t expires;
    struct shape shape;
    struct image deleted_image;
    struct stored *stored;
    struct sandbox *sandbox; /* until it is the session's */
    struct failure failure;
    control_callback *callback;
    void *userdata;
};

struct resuming {
    struct errand errand;
    const char *actor;
    control_callback *callback;
    void *userdata;
};

static void finish(void *userdata, const struct failure *failure) {
    AUTO_FREE struct waking *waking = userdata;
    stored_unref(waking->stored);
    close_fd(&waking->deleted_image.fd);
    waking->callback(waking->userdata, failure);
}

static void give_up(void *userdata) {
    struct waking *waking = userdata;
    if (session_is_live(waking->session))
        session_hold(waking->session, &waking->held_before);
    finish(waking, &waking->failure);
}

/* Returns false, having given up, after a failure or the session's end. */
static bool goes_on(struct waking *waking, const struct failure *failure) {
    if (!failure && session_is_live(waking->session))
        return true;
    if (failure)
        waking->failure = *failure;
    else
        fail(&waking->failure, -ESHUTDOWN, "the session has ended");
    if (waking->sandbox)
        sandbox_destroy(waking->sandbox, DESTROY_AND_WAIT | DESTROY_KEEP_CONSOLE, give_up, waking);
    else
        give_up(waking);
    return false;
}

/* Only now may the user's processes run: had the daemon died before, none would have run twice. */
static void on_recorded(void *userdata, json_t *rows, const struct failure *failure) {
    struct waking *waking = userdata;
    struct session *session = waking->session;
    if (!goes_on(waking, failure))
        return;
    session->expires = waking->expires;
    session->last_request = monotonic_now();
    session_move(session, SESSION_RUNNING);
    timer_stop(&session->storing_timer);
    session_restart_timers(session);
    if (waking->sandbox) {
        waking->stored->is_spent = true;
        *session->stored_as = '\0';
        abuse_note_adoption(session);
        session_attach(session, waking->sandbox);
    }
    session_stir(session, true, finish, waking);
}

static void record(struct waking *waking) {
    const struct session *session = waking->session;
    bool goes_on_as_before = session_is_shelved(session) && equal(waking->actor, ACTOR_SYSTEM);
    waking->expires = goes_on_as_before
                          ? session->expires
                          : MIN(wall_now() + json_get_duration(session->settings, "timeout_s"),
                                session_end_of_life(session));
    struct transaction *transaction =
        waking->sandbox ? transaction_new_durable() : transaction_new();
    record_usage(session, transaction);
    record_resume(session, (waking->sandbox ?: session->sandbox)->slot, waking->expires,
                  waking->actor, transaction);
    transaction_commit(transaction, on_recorded, waking);
}

/* The new sandbox counts its CPU time from zero. */
static void on_started(void *userdata, struct sandbox *sandbox, const struct failure *failure) {
    struct waking *waking = userdata;
    struct session *session = waking->session;
    struct failure cause;
    if (failure)
        fail(&cause, sandbox->death_error ?: -EIO, "the session does not start again: %.400s",
             failure->text);
    waking->sandbox = sandbox;
    if (!goes_on(waking, failure ? &cause : NULL))
        return;
    session->cpu_before -= session->usage.cpu_time;
    session->usage.cpu_time = 0;
    record(waking);
}

static void on_fetched(void *userdata, const struct failure *failure) {
    struct waking *waking = userdata;
    if (!goes_on(waking, failure))
        return;
    waking->shape.capture = waking->stored->capture;
    waking->shape.resumed_id = waking->session->id;
    sandbox_start(&waking->shape, on_started, waking);
}

static void on_opened(void *userdata, const struct failure *failure) {
    struct waking *waking = userdata;
    struct failure lost;
    if (failure && failure->error == -ENOENT) {
        fail(&lost, -EBADMSG, "the paused session is missing from the store");
        failure = &lost;
    }
    if (!goes_on(waking, failure))
        return;
    waking->session->network.has_link = json_get_bool(waking->stored->manifest.header, "has_link");
    stored_fetch(waking->stored, on_fetched, waking);
}

int shape_for_revival(const json_t *settings, const struct image *image, struct shape *ret_shape,
                      struct failure *failure) {
    json_t *volumes = json_object_get(settings, "volumes");
    const json_t *limits = json_object_get(settings, "limits");
    if (!equal(json_get_string(settings, "isolation"), isolation_name()))
        return fail(failure, -ENOEXEC, "it needs isolation = %s, and this host uses %s",
                    json_get_string(settings, "isolation"), isolation_name());
    if (cargo_require(settings, failure) < 0)
        return failure->error;
    if (!image || !image->is_ready ||
        !equal(image->digest, json_get_string(settings, "image_digest")))
        return fail(failure, -ENOEXEC,
                    "it needs the image %s with the digest %s, which this host does not have",
                    json_get_string(settings, "image"), json_get_string(settings, "image_digest"));
    for (size_t i = 0; i < json_array_size(volumes); i++)
        if (access(parcel_path(json_get_integer(json_array_get(volumes, i), "id")).text, F_OK) < 0)
            return fail(failure, -ENOEXEC, "it needs the volume %s, which is on another host",
                        json_get_string(json_array_get(volumes, i), "name"));
    *ret_shape =
        (struct shape){image,
                       json_get_integer(settings, "vcpus"),
                       json_get_integer(settings, "memory_bytes"),
                       json_get_integer(limits, "disk_bytes") / MIB * MIB,
                       isolation_fixes_process_limit() ? json_get_integer(limits, "processes") : 0,
                       .volumes = volumes,
                       .disk_rate = {json_get_integer(limits, "disk_bytes_per_s"),
                                     json_get_integer(limits, "disk_ops_per_s")},
                       .is_one_off = true};
    return 0;
}

/* A session goes on after its image is deleted, since it holds the files. */
static const struct image *find_image(struct waking *waking) {
    const json_t *settings = waking->session->settings;
    const struct image *listed = image_named(json_get_string(settings, "image"));
    uint64_t id = json_get_integer(settings, "image_id");
    if (!id || (listed && listed->id == id))
        return listed;
    AUTO_FREE char *path = format_string("%s/root.squashfs", parcel_path(id).text);
    struct stat status = {0};
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    bool is_open =
        isolation_needs_trees() ? access(parcel_path(id).text, F_OK) == 0 : fstat(fd, &status) == 0;
    waking->deleted_image = (struct image){.id = id,
                                           .is_ready = is_open,
                                           .digest = json_get_string(settings, "image_digest"),
                                           .fd = fd,
                                           .bytes = status.st_size};
    return &waking->deleted_image;
}

static void on_unparked(void *userdata, const struct failure *failure) {
    struct waking *waking = userdata;
    if (goes_on(waking, failure))
        waking->stored = stored_open(session_tenant_name(waking->session), PAUSED_FOLDER,
                                     waking->session->stored_as, on_opened, waking);
}

static void on_admitted(void *userdata, const struct failure *refusal) {
    struct waking *waking = userdata;
    struct session *session = waking->session;
    struct failure failure;
    if (refusal)
        fail(&failure, refusal->error == -EDQUOT ? -EUSERS : -EAGAIN, "%s", refusal->text);
    if (!goes_on(waking, refusal ? &failure : NULL))
        return;
    const struct resources all = session_needs(session);
    session_hold(session, &all);
    pools_make_room();
    if (session->sandbox)
        record(waking);
    else
        session_unpark(session, on_unparked, waking);
}

/* One that a drain has failed to move goes on here. */
static void admit(struct waking *waking) {
    const struct session *session = waking->session;
    struct resources more = session_needs(session);
    for (enum resource each = 0; each < RESOURCE_COUNT; each++)
        more.of[each] -= session->resources.of[each];
    admission_ask(session->tenant, &more, session->travel.is_leaving, on_admitted, waking);
}

void session_wake(struct session *session, const char *actor, control_callback *callback,
                  void *userdata) {
    if (session->state != SESSION_PAUSED) {
        callback(userdata, NULL);
        return;
    }
    struct waking *waking = NEW(struct waking);
    *waking = (struct waking){session,
                              actor,
                              session->resources,
                              .deleted_image.fd = -1,
                              .callback = callback,
                              .userdata = userdata};
    if (!session->sandbox && shape_for_revival(session->settings, find_image(waking),
                                               &waking->shape, &waking->failure) < 0)
        finish(waking, &waking->failure);
    else
        admit(waking);
}

static void on_woken(void *userdata, const struct failure *failure) {
    AUTO_FREE struct resuming *resuming = userdata;
    resuming->callback(resuming->userdata, failure);
    errand_end(&resuming->errand);
}

static void begin(struct errand *errand) {
    struct resuming *resuming = CONTAINER_OF(errand, struct resuming, errand);
    session_wake(errand->session, resuming->actor, on_woken, resuming);
}

void session_resume(struct session *session, const char *actor, control_callback *callback,
                    void *userdata) {
    struct resuming *resuming = NEW(struct resuming);
    *resuming = (struct resuming){{.wakes = true}, actor, callback, userdata};
    errand_queue(&resuming->errand, session, begin);
}
