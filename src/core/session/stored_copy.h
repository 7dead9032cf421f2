/* A paused session's copy in the store, on its way to being a sandbox again. */
#pragma once

#include "core/session/session.h"
#include "core/storage/snapshots.h"

/* It starts zeroed. */
struct stored_copy {
    struct shape shape;
    struct image deleted_image;
    struct stored *stored;
    struct sandbox *sandbox;
};

/* Destroys the sandbox too, unless that has been taken. */
void stored_copy_release(struct stored_copy *copy);
#define AUTO_STORED_COPY __attribute__((cleanup(stored_copy_release)))

/* Fails with -ENOEXEC unless this host can start it. */
int stored_copy_check(struct stored_copy *copy, const struct session *session,
                      struct failure *failure);
/* After that check, gives a sandbox whose user's processes are frozen. If it `resumes` the session,
 * it has the session's id. */
WAITS int stored_copy_start(struct stored_copy *copy, struct session *session, bool resumes,
                            struct failure *failure);
/* In place of those two: only fetches copy->shape.capture, whole. */
WAITS int stored_copy_fetch(struct stored_copy *copy, struct session *session,
                            struct failure *failure);

/* The shape of a machine that had these settings, with that image. Fails with -ENOEXEC unless this
 * host can go on with it. */
int shape_for_restore(const json_t *settings, const struct image *image, struct shape *ret_shape,
                      struct failure *failure);
