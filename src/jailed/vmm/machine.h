/* The whole machine. Each call takes the descriptors of its request, in the protocol's order, and
 * needs the bus lock. A failure stops the VMM. */
#pragma once

#include <stdbool.h>

#include "mayfly/vmm_protocol.h"

/* Makes every object that the machine will need, and closes /dev/kvm. It reads nothing that a
 * guest has written, so it may run before the seccomp filter is on. */
void machine_create(const struct vmm_request *request, const int *fds);

void machine_boot(const int *fds);
void machine_restore(const struct vmm_request *request, const int *fds);

/* No device may be served until the resume. */
void machine_pause(void);
bool machine_is_paused(void);
void machine_resume(bool is_sealed);
/* The two halves of a capture. Each closes its descriptor. */
void machine_capture_state(int fd, bool is_base);
void machine_capture_runs(int socket, bool is_whole);
