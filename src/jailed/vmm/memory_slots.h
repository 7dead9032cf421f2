/* The guest's memory as KVM knows it, and the log of what the guest writes there.
 *
 * KVM maps no huge page where it logs writes. So a few ranges may start with no log. */
#pragma once

#include "jailed/vmm/arch.h"

/* Before the interrupt controller exists, or each would wait out a grace period. The ranges are in
 * rising order, and none crosses from one region into the next. */
void memory_slots_create(const struct vm *vm, const struct memory_range *unlogged, unsigned count);
/* Counts all of those ranges as written, which lets their huge pages stay until the first capture.
 * Before the seccomp filter is on. */
void memory_slots_log_all(const struct vm *vm);

/* Adds the pages that the log has to those that the VMM wrote, and empties the log. */
void memory_slots_collect_dirty(struct vm *vm);
