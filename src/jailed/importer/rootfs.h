#pragma once

#include "lib/failure.h"

/* Gives an unpacked image what a guest needs of it, and takes out what belonged to the machine
 * that it came from. Fails if it has no such user. */
int rootfs_prepare(const char *user, const char *cwd, struct failure *failure);
