/* Choosing between the back ends, at start-up and for what an earlier daemon has left. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "core/storage/snapshots.h"

/* First as root, which starts the launcher; then as the core's user, in the state folder. */
int isolation_open(const struct isolation_settings *settings, struct failure *failure);
int isolation_start(struct failure *failure);
/* Why it is that one. */
const char *isolation_reason(void);
/* Whether the images are in the form that the settings' isolation takes. */
int isolation_check_images(const struct isolation_settings *settings, struct failure *failure);
/* Adds the built-in images that are new in images_dir, but for those in the wrong form. */
int isolation_add_images(struct failure *failure);

/* Frees what is kept in order to start an image that has been removed. */
void isolation_forget_image(const struct image *image);
/* Removes the files that nothing has needed for long. This blocks. */
void isolation_collect_files(void);

/* Takes over a sandbox that outlived the last daemon, or returns NULL if it is gone. `settings` is
 * its session's. */
struct sandbox *sandbox_adopt(const char *id, int slot, const json_t *settings);
/* After the adoptions: destroys every other sandbox that was found. */
void sandboxes_sweep(void);

/* Once, for one that is full. If it `starts` a sandbox, memory in S3 may be left to a pager. It may
 * give a capture after a failure too. */
WAITS int capture_fetch(struct stored *stored, bool starts, struct capture **ret_capture,
                        struct failure *failure);
