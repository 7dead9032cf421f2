/* One whole VMM, on the stand-in for KVM and with no vCPU thread, and its host's sockets. */
#pragma once

#include "mayfly/vmm_protocol.h"
#include "support.h"

#define TEST_DISK_BYTES MIB
#define TEST_VSOCK "vsock.sock"

/* As for a restore with one layer. */
extern struct vmm_request machine_request;
extern int machine_fds[VMM_FD_RESTORE_COUNT + 1];

void machine_prepare(uint64_t memory_bytes);
/* Lets the I/O thread's loop go round once. */
void machine_turn(void);
/* Returns false if the VMM stopped in the middle of it. */
bool machine_survives(void (*action)(struct input *input), struct input *input);
