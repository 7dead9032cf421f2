/* The whole machine. Each call takes the descriptors of its request, in the protocol's order, and
 * needs the bus lock. A failure stops the VMM. */
#pragma once

#include "mayfly/vmm_protocol.h"

/* Makes every object that the machine will need, and closes /dev/kvm. It reads none of the files,
 * so it may run before the seccomp filter is on. */
void machine_create(const struct vmm_request *request, const int *fds);

void machine_boot(const int *fds);
void machine_restore(const int *fds);
/* The machine stays stopped, and its disk file is from then on part of the snapshot. */
void machine_save(const int *fds);
