/* For the jails whose inmate is root of a user namespace, and needs files. A `target` is a path in
 * the new root, which is the working folder while it is built. */
#pragma once

#include <stdbool.h>
#include <sys/mount.h>
#include <sys/types.h>

#include "lib/macros.h"

#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/* The new root has /proc already. Returns a descriptor, or -1. */
int make_user_namespace(uid_t first_uid, uint32_t slot);

bool mount_new(const char *type, const char *target, unsigned long flags, const char *options);
/* A file or a folder. */
bool bind_path(const char *source, const char *target, unsigned long flags);
bool bind_devices(void);
/* A tree from open_tree, with no devices. */
bool mount_tree(int tree, const char *target, struct mount_attr attributes);
/* The same, so that its files have in the namespace the owners that they have on disk. */
bool mount_mapped(int tree, const char *target, int namespace, uint64_t attributes);

/* Seals the new root, enters it, and becomes root of the namespace and nothing more. */
bool enter_user_jail(int namespace);
