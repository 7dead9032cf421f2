/* Sending the core what a paused machine has changed: mayfly/layer_format.h. The core writes the
 * layer, so no VMM ever has write access to one. */
#pragma once

#include "jailed/vmm/disk.h"
#include "jailed/vmm/memory.h"

/* `socket` blocks. */
int capture_send(int socket, const struct guest_memory *memory, const struct disk *disk,
                 bool is_whole);
