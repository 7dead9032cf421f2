#include "core/session/stored_copy.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/image/artifacts.h"
#include "core/image/replication.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

int shape_for_revival(const json_t *settings, const struct image *image, struct shape *ret_shape,
                      struct failure *failure) {
    json_t *volumes = json_object_get(settings, "volumes");
    const json_t *limits = json_object_get(settings, "limits");
    if (!equal(json_get_string(settings, "isolation"), isolation_name()))
        return fail(failure, -ENOEXEC, "it needs isolation = %s, and this host uses %s",
                    json_get_string(settings, "isolation"), isolation_name());
    if (replication_require(settings, failure) < 0)
        return failure->error;
    if (!image || !image->is_ready ||
        !equal(image->digest, json_get_string(settings, "image_digest")))
        return fail(failure, -ENOEXEC,
                    "it needs the image %s with the digest %s, which this host does not have",
                    json_get_string(settings, "image"), json_get_string(settings, "image_digest"));
    for (size_t i = 0; i < json_array_size(volumes); i++)
        if (access(artifact_path(json_get_integer(json_array_get(volumes, i), "id")).text, F_OK) <
            0)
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
static const struct image *find_image(struct stored_copy *copy) {
    const json_t *settings = copy->session->settings;
    const struct image *listed = image_named(json_get_string(settings, "image"));
    uint64_t id = json_get_integer(settings, "image_id");
    if (!id || (listed && listed->id == id))
        return listed;
    AUTO_FREE char *path = format_string("%s/root.squashfs", artifact_path(id).text);
    struct stat status = {0};
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    bool is_open = isolation_needs_trees() ? access(artifact_path(id).text, F_OK) == 0
                                           : fstat(fd, &status) == 0;
    copy->deleted_image = (struct image){.id = id,
                                         .is_ready = is_open,
                                         .digest = json_get_string(settings, "image_digest"),
                                         .fd = fd,
                                         .bytes = status.st_size};
    return &copy->deleted_image;
}

int stored_copy_check(struct stored_copy *copy, struct session *session, struct failure *failure) {
    copy->session = session;
    copy->is_for_running = true;
    return shape_for_revival(session->settings, find_image(copy), &copy->shape, failure);
}

/* Returns false, having called back, after a failure or the session's end. */
static bool goes_on(struct stored_copy *copy, const struct failure *failure) {
    struct failure ended;
    fail(&ended, -ESHUTDOWN, "the session has ended");
    if (!failure && session_is_live(copy->session))
        return true;
    copy->callback(copy->userdata, failure ?: &ended);
    return false;
}

static void on_started(void *userdata, struct sandbox *sandbox, const struct failure *failure) {
    struct stored_copy *copy = userdata;
    struct failure cause;
    if (failure)
        fail(&cause, sandbox->death_error ?: -EIO, "the session does not start again: %.400s",
             failure->text);
    copy->sandbox = sandbox;
    if (goes_on(copy, failure ? &cause : NULL))
        copy->callback(copy->userdata, NULL);
}

static void on_fetched(void *userdata, const struct failure *failure) {
    struct stored_copy *copy = userdata;
    if (!goes_on(copy, failure))
        return;
    copy->shape.capture = copy->stored->capture;
    if (copy->is_for_running)
        sandbox_start(&copy->shape, on_started, copy);
    else
        copy->callback(copy->userdata, NULL);
}

static void on_opened(void *userdata, const struct failure *failure) {
    struct stored_copy *copy = userdata;
    struct failure lost;
    if (failure && failure->error == -ENOENT) {
        fail(&lost, -EBADMSG, "the paused session is missing from the store");
        failure = &lost;
    }
    if (!goes_on(copy, failure))
        return;
    network_load(copy->session, copy->stored->manifest.header);
    stored_fetch(copy->stored, copy->is_for_running, on_fetched, copy);
}

void stored_copy_fetch(struct stored_copy *copy, struct session *session,
                       control_callback *callback, void *userdata) {
    copy->session = session;
    copy->callback = callback;
    copy->userdata = userdata;
    copy->stored = stored_open(session_tenant_name(session), PAUSED_FOLDER, session->stored_as,
                               on_opened, copy);
}

void stored_copy_start(struct stored_copy *copy, bool resumes, control_callback *callback,
                       void *userdata) {
    copy->shape.resumed_id = resumes ? copy->session->id : NULL;
    stored_copy_fetch(copy, copy->session, callback, userdata);
}

void stored_copy_release(struct stored_copy *copy) {
    stored_unref(copy->stored);
    if (copy->deleted_image.id)
        close_fd(&copy->deleted_image.fd);
}
