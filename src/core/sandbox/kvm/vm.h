/* Starting one microVM, by boot or from a snapshot. */
#pragma once

#include "core/sandbox/kvm/base_files.h"
#include "core/sandbox/sandbox.h"
#include "lib/digest.h"

#define STAGE_RESTORE "restore"

/* Opens the kernel and the agent. As root, since they need not be readable by the core. */
int vm_open(struct failure *failure);
/* Stands for all on this host that a snapshot depends on, but for its image and shape. */
const struct digest *vm_platform(void);

void vm_boot(const struct shape *shape, bool savable, sandbox_callback *callback, void *userdata);
/* Fails with -ESTALE if the snapshot's files have changed since they were authenticated. */
void vm_restore(const struct shape *shape, const struct base_files *base_files,
                sandbox_callback *callback, void *userdata);
/* From the shape's capture, which lasts until the callback. */
void vm_revive(const struct shape *shape, sandbox_callback *callback, void *userdata);

/* One that cannot be opened reads as empty, and so fails as it is mounted. */
int vm_open_volume(const json_t *volume);
