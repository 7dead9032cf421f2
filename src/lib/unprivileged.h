#pragma once

#include <sys/types.h>

/* Leaves root for good: no capability is left, and no program can give one back. Returns zero or a
 * negative errno. */
int become_unprivileged(uid_t uid, gid_t gid);
