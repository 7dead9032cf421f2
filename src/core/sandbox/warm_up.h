/* Runs a shell command that the caller chose, and then readies the image's interpreters. It waits
 * for each, whatever its exit code. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "lib/task.h"

WAITS int sandbox_warm_up(struct sandbox *sandbox, const struct image *image, const char *command,
                          struct failure *failure);
