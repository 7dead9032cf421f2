/* All that the VMM needs from a CPU architecture. x86/ implements it. Failures stop the VMM. */
#pragma once

#include "jailed/vmm/memory.h"
#include "jailed/vmm/state.h"
#include "jailed/vmm/x86/layout.h"
#include "lib/cpu_features.h"
#include "mayfly/vmm_protocol.h"

struct vm {
    int fd;
    struct guest_memory memory;
    unsigned vcpu_count;
    enum feature_set cpu_template; /* for a boot */
    int vcpu_fds[VMM_VCPUS_MAX];
};

/* After the memory slots and before the vCPUs. */
void arch_create_platform(const struct vm *vm);
/* While /dev/kvm is still open. */
void arch_read_host_cpu(int kvm);

/* The memory that Linux is sure to touch as it boots, in rising order. */
#define BOOT_RANGE_COUNT 2
void arch_boot_ranges(const struct vm *vm, struct memory_range ret_ranges[static BOOT_RANGE_COUNT]);
/* After the vCPUs and before seccomp: chooses the CPU, and takes the page faults of those ranges in
 * bulk. */
void arch_prepare_boot(struct vm *vm);
/* Loads the kernel and points the first vCPU at it. */
void arch_boot(struct vm *vm, int kernel, int initramfs, const char *device_arguments);

/* Saves or loads the vCPUs, the clock and the interrupt controllers, while no vCPU runs. */
void arch_state(const struct vm *vm, struct state *state);

/* The guest's monotonic time, while no vCPU runs. */
uint64_t arch_read_clock(const struct vm *vm);
void arch_set_clock_back(const struct vm *vm, uint64_t time);
