/* A paused session's copy in the store, on its way to being a sandbox again. */
#pragma once

#include "core/session/session.h"
#include "services/storage/stored.h"

/* Embedded in the record of whatever needs it. It starts zeroed. */
struct stored_copy {
    struct session *session;
    struct shape shape;
    struct image deleted_image;
    struct stored *stored;
    struct sandbox *sandbox; /* its user's to keep or destroy, also after a failure */
    bool is_for_running;
    control_callback *callback;
    void *userdata;
};

/* Fails with -ENOEXEC unless this host can start it. */
int stored_copy_check(struct stored_copy *copy, struct session *session, struct failure *failure);
/* After that check, gives a sandbox whose user's processes are frozen. If it `resumes` the session,
 * it has the session's id. */
void stored_copy_start(struct stored_copy *copy, bool resumes, control_callback *callback,
                       void *userdata);
/* In place of those two: only fetches copy->stored->capture, whole. */
void stored_copy_fetch(struct stored_copy *copy, struct session *session,
                       control_callback *callback, void *userdata);
void stored_copy_release(struct stored_copy *copy);

/* The shape of a machine that had these settings, with that image. Fails with -ENOEXEC unless this
 * host can go on with it. */
int shape_for_revival(const json_t *settings, const struct image *image, struct shape *ret_shape,
                      struct failure *failure);
