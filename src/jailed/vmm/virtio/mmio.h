/* The virtio-mmio transport (virtio 1.2, section 4.2). Writes to QueueNotify never arrive here:
 * KVM turns them into an eventfd for the I/O thread. */
#pragma once

#include "jailed/vmm/virtio/device.h"

/* An access of 1 to 8 bytes at `offset` in the device's window. */
uint64_t virtio_mmio_read(struct virtio_device *device, uint64_t offset, unsigned size);
void virtio_mmio_write(struct virtio_device *device, uint64_t offset, unsigned size,
                       uint64_t value);
