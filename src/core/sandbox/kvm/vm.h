/* Starting one microVM, by boot or from a snapshot. Each start is as sandbox_start. */
#pragma once

#include <jansson.h>

#include "core/sandbox/kvm/base_files.h"
#include "core/sandbox/sandbox.h"
#include "lib/task.h"

/* Opens the kernel and the agent. As root, since they need not be readable by the core. */
int vm_open(struct failure *failure);
/* Stands for all on this host that a snapshot depends on, but for its image and shape. */
const struct digest *vm_platform(void);

WAITS int vm_boot(const struct shape *shape, bool is_for_base, struct sandbox **ret_sandbox,
                  struct failure *failure);
/* Fails with -ESTALE if the files have changed since they were authenticated. */
WAITS int vm_restore_base(const struct shape *shape, const struct base_files *base,
                          struct sandbox **ret_sandbox, struct failure *failure);
WAITS int vm_restore_capture(const struct shape *shape, struct sandbox **ret_sandbox,
                             struct failure *failure);

enum volume_form {
    VOLUME_SQUASHFS,
    VOLUME_EROFS,
    VOLUME_EXT4,
    VOLUME_WORKING_COPY,
};

/* One that cannot be opened reads as empty, and so fails as it is mounted. */
int vm_open_volume(const json_t *volume, enum volume_form *ret_form);
/* What the request that carries it says of it. */
uint32_t vm_volume_flags(enum volume_form form, size_t index);
