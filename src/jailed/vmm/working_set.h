/* Takes a clone's surest page faults in bulk, before it runs: mayfly/working_set_format.h.
 *
 * The kernel's text, which a guest hardly ever writes, has no dirty log, so that KVM maps it as
 * huge pages. A capture compares it with the working set instead. */
#pragma once

#include "jailed/vmm/memory.h"

/* Maps its chunks and sets their bits in `mapped`. With `copies_written`, it also makes private the
 * pages that a clone will write. This needs calls that the seccomp filter forbids. */
int working_set_map(struct guest_memory *memory, int fd, bool copies_written, uint64_t *mapped);

/* Marks the pages of the kernel's text that the guest may have written. */
int working_set_collect_dirty(struct guest_memory *memory, int fd);
