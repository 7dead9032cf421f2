/* Makes a base snapshot: boots a guest, warms it up, saves it, and seals what it saved. That guest
 * never belongs to a session. */
#pragma once

#include "core/sandbox/kvm/base_files.h"
#include "core/sandbox/sandbox.h"

/* The snapshot is the callee's. */
typedef void build_callback(void *userdata, const struct base_files *base_files,
                            const struct failure *failure);

/* Replaces `folder`. The first three arguments last until the callback. */
void base_build(const struct shape *shape, const char *folder, const struct digest *inputs,
                build_callback *callback, void *userdata);
