/* A volume's writer works on a copy, from which each later version is made. Under KVM the copy is a
 * whole disk image. Under gVisor it is a disk with the changes, which the launcher makes. */
#pragma once

#include "core/image/volumes.h"

/* Of that version of the volume. `ret_id` is set in any case, and has one hold. */
WAITS int working_copy_make(const json_t *volume, uint64_t version, int64_t size, uint64_t *ret_id,
                            struct failure *failure);
/* Whether this host has the writer's. */
bool working_copy_exists(const json_t *writer);

/* Makes the writer's copy the volume's version. Nothing may write to it meanwhile. With `is_last`,
 * nothing ever will, and the volume has no writer afterwards. Fails with -ESTALE if it has lost
 * that one. `ret_id` is set in any case, and has one hold. */
WAITS int working_copy_commit(struct tenant *tenant, const json_t *volume, bool is_last,
                              const char *actor, uint64_t *ret_id, struct failure *failure);
