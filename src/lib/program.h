/* Running other programs. */
#pragma once

#include <sys/types.h>

#include "lib/buffer.h"
#include "lib/failure.h"

/* A path to free, for a file that is installed with mayfly's own programs. */
char *helper_path(const char *name);
/* The same, from the prefix under which they are installed. */
char *installed_path(const char *relative);

/* Starts `argv[0]`, a path, with no descriptor of ours but 0 to 2, and `fd` as `as_fd`. If that
 * is standard error, it is standard output too. */
pid_t program_start(const char *const *argv, int fd, int as_fd);

/* Runs it to its end, and appends all that it printed, as a string. This blocks. */
int program_capture(const char *const *argv, struct buffer *output, struct failure *failure);

#define MKE2FS "/sbin/mke2fs"

/* Both make an ext4 that a session writes to, on a file or a device that reads as zeros. */
int format_disk(const char *path, struct failure *failure);
/* It starts with a copy of the folder `contents`, unless that is NULL. */
int format_volume(const char *path, const char *contents, struct failure *failure);
