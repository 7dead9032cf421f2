/* Stands in for KVM, which is never opened: it answers the VMM's ioctls, and keeps what a guest
 * would reach. */
#pragma once

#include <linux/kvm.h>

#include "support.h"

/* In the order of the VMM's slots. */
enum device {
    DEVICE_IMAGE,
    DEVICE_DISK,
    DEVICE_VSOCK,
    DEVICE_RNG,
    DEVICE_NET,
    DEVICE_VOLUMES,
    DEVICE_BALLOON,
    DEVICE_COUNT,
};

/* NULL unless it is all RAM. */
void *kvm_ram(uint64_t address, uint64_t size);
void kvm_clear_ram(void);
void kvm_ring_doorbell(enum device device);

/* For KVM_RUN, if there are vCPU threads. */
extern int (*kvm_run_vcpu)(int fd);
