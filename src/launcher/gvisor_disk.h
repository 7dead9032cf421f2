/* A gVisor session's disk: ext4 of a fixed size, in a file with no name, which goes when the jail
 * does. Only the host's own kernel ever writes its blocks: the guest has files, not a device. */
#pragma once

#include "base/failure.h"

int disk_mount(const char *folder_for_file, uint64_t bytes, const char *target,
               struct failure *failure);
