/* A gVisor session's disk: ext4 of a fixed size and rate, in a file that the core may measure and
 * remove, but not open. Only the host's own kernel ever writes its blocks: the guest has files, not
 * a device. */
#pragma once

#include "base/failure.h"
#include "mayfly/launcher_protocol.h"

int disk_mount(const char *state_dir, const struct launcher_request *request, const char *target,
               struct failure *failure);
