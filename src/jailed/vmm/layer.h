/* Laying a layer over the memory and the disk: mayfly/layer_format.h. */
#pragma once

#include "jailed/vmm/disk.h"
#include "jailed/vmm/memory.h"

/* The layer is already in the disk's stack, at `index`. `make_lazy` gets ranges of fresh memory. */
int layer_apply(struct guest_memory *memory, struct disk *disk, unsigned index,
                int (*make_lazy)(void *start, uint64_t size));
