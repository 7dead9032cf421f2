/* A gVisor session's disk: ext4 of a fixed size and rate, in a file that the core may measure and
 * remove, but not open. Only the host's own kernel ever writes its blocks: the guest has files, not
 * a device. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/failure.h"
#include "mayfly/launcher_protocol.h"

int disk_mount(const char *state_dir, const struct launcher_request *request, const char *target,
               struct failure *failure);

/* Such a disk with a journal, which outlasts its session. The first makes one in an empty file. The
 * second mounts it again, whether or not the session still has it. */
int lasting_disk_make(int file, uint64_t bytes, const struct launcher_request *request,
                      const char *target, struct failure *failure);
bool lasting_disk_mount(int file, const char *target);

/* Such a disk for a checkpoint to be written to, which only `owner` can enter. Returns its root. It
 * has no name and no place, and so goes with the last descriptor. Logs what is wrong. */
int spool_create(const char *state_dir, uint64_t bytes, uid_t owner);
