/* Volumes under gVisor, in the jail that is being built in the working folder. One that is written
 * is an overlay: its version lies below, and the changes above. `namespace` is the jail's. */
#pragma once

#include "root/launcher/jail.h"

/* The session's own disk is mounted on "disk". `root` is the namespace's, on the host. */
int volumes_mount(const struct launcher_request *request, int namespace, uid_t root,
                  struct failure *failure);
/* For an importer: the volume as its writer has it, read-only. */
bool volume_mount_source(const struct launcher_volume *volume, int namespace);
