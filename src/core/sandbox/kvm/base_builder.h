/* Makes a base snapshot: boots a guest, warms it up, saves it, and seals what it saved. That guest
 * never belongs to a session. */
#pragma once

#include "core/sandbox/kvm/base_files.h"
#include "core/sandbox/sandbox.h"
#include "lib/task.h"

/* Replaces `folder`. */
WAITS int base_build(const struct shape *shape, const char *folder, const struct digest *inputs,
                     struct base_files *ret_files, struct failure *failure);
