/* Running other programs. */
#pragma once

#include <sys/types.h>

#include "base/failure.h"

/* A path to free, for a file that is installed with mayfly's own programs. */
char *helper_path(const char *name);

/* Starts `argv[0]`, a path, with no descriptor of ours but 0 to 2, and `fd` as `as_fd`. */
pid_t program_start(const char *const *argv, int fd, int as_fd);

/* Runs it to its end. If it fails, the failure quotes its standard error. This blocks. */
int program_run(const char *const *argv, struct failure *failure);
