#pragma once

#include <sys/types.h>

/* For a process that serves every session, while it is still root. Each session and each open
 * request costs a descriptor or two. */
void raise_descriptor_limit(void);

/* Leaves root for good: no capability is left, and no program can give one back. Returns zero or a
 * negative errno. */
int become_unprivileged(uid_t uid, gid_t gid);
