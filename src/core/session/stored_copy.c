#include "core/session/stored_copy.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/image/artifacts.h"
#include "core/image/replication.h"
#include "core/sandbox/isolation.h"
#include "core/sandbox/lifecycle.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "lib/trace.h"

int shape_for_restore(const json_t *settings, const struct image *image, struct shape *ret_shape,
                      struct failure *failure) {
    json_t *volumes = json_object_get(settings, "volumes");
    const json_t *limits = json_object_get(settings, "limits");
    if (!equal(json_get_string(settings, "isolation"), isolation->name))
        return fail(failure, -ENOEXEC, "it needs isolation = %s, and this host uses %s",
                    json_get_string(settings, "isolation"), isolation->name);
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
                       isolation->fixes_process_limit ? json_get_integer(limits, "processes") : 0,
                       .volumes = volumes,
                       .disk_rate = {json_get_integer(limits, "disk_bytes_per_s"),
                                     json_get_integer(limits, "disk_ops_per_s")},
                       .is_one_off = true};
    return 0;
}

/* A session goes on after its image is deleted, since it holds the files. */
static const struct image *find_image(struct stored_copy *copy, const json_t *settings) {
    const struct image *listed = image_named(json_get_string(settings, "image"));
    uint64_t id = json_get_integer(settings, "image_id");
    if (!id || (listed && listed->id == id))
        return listed;
    bool is_erofs;
    struct stat status = {0};
    int fd = artifact_open_packed_root(id, &is_erofs);
    bool is_open = isolation->needs_unpacked_images ? access(artifact_path(id).text, F_OK) == 0
                                                    : fstat(fd, &status) == 0;
    copy->deleted_image = (struct image){.id = id,
                                         .is_ready = is_open,
                                         .digest = json_get_string(settings, "image_digest"),
                                         .fd = fd,
                                         .is_erofs = is_erofs,
                                         .bytes = status.st_size};
    return &copy->deleted_image;
}

int stored_copy_check(struct stored_copy *copy, const struct session *session,
                      struct failure *failure) {
    return shape_for_restore(session->settings, find_image(copy, session->settings), &copy->shape,
                             failure);
}

WAITS static int fetch(struct stored_copy *copy, struct session *session, bool starts,
                       struct failure *failure) {
    trace_stage("fetch");
    int result = stored_open(session_tenant_name(session), PAUSED_FOLDER, session->stored_as,
                             &copy->stored, failure);
    if (result < 0)
        return result == -ENOENT
                   ? fail(failure, -EBADMSG, "the paused session is missing from the store")
                   : result;
    network_load(&session->network, copy->stored->header);
    return capture_fetch(copy->stored, starts, &copy->shape.capture, failure);
}

int stored_copy_fetch(struct stored_copy *copy, struct session *session, struct failure *failure) {
    return fetch(copy, session, false, failure);
}

int stored_copy_start(struct stored_copy *copy, struct session *session, bool resumes,
                      struct failure *failure) {
    copy->shape.resumed_id = resumes ? session->id : NULL;
    if (fetch(copy, session, true, failure) < 0)
        return failure->error;
    if (sandbox_start(&copy->shape, &copy->sandbox, failure) == 0)
        return 0;
    failure->error = copy->sandbox->death_error ?: -EIO;
    return fail_within(failure, "the session does not start again");
}

void stored_copy_release(struct stored_copy *copy) {
    if (copy->sandbox)
        sandbox_destroy(copy->sandbox, 0, NULL);
    capture_release(&copy->shape.capture);
    stored_release(&copy->stored);
    if (copy->deleted_image.id)
        close_fd(&copy->deleted_image.fd);
}
