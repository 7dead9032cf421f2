/* Runs a shell command that the caller chose, or with NULL a program with no shell, and then
 * readies the image's interpreters. It waits for each, whatever its exit code. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "lib/task.h"

WAITS int sandbox_warm_up(struct sandbox *sandbox, const struct image *image, const char *command,
                          struct failure *failure);
/* Runs the image's server, if it has one that is not running, and waits until that is ready. A
 * warm-up does this first. Fails with -EINVAL if the image is at fault. */
WAITS int sandbox_run_start_command(struct sandbox *sandbox, const struct image *image,
                                    struct failure *failure);
/* Kills all but the agent, and runs the start command again. `image` is NULL if it has been
 * deleted. */
WAITS int sandbox_restart_processes(struct sandbox *sandbox, const struct image *image,
                                    struct failure *failure);
