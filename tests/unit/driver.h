/* Plays a guest's virtio driver: it has the guest's memory, and reaches the device through its
 * registers alone. There is no KVM here. */
#pragma once

#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>

#include "jailed/vmm/virtio/device.h"
#include "support.h"

#define DRIVER_QUEUE_SIZE 8
/* RAM is [0, HOLE_START) and [HOLE_END, HOLE_END + HOLE_START). Buffers may lie from DATA on. */
#define HOLE_START (2 * MIB)
#define HOLE_END (8 * MIB)
#define DATA (64 * KIB)

struct part {
    uint64_t address;
    uint32_t size;
    bool writable;
};

extern struct guest_memory memory;
extern unsigned interrupts;

/* Gives the device fresh memory, and brings it up as Linux does. */
void driver_start(struct virtio_device *device);
/* Brings it up again, with queues of this size. */
void driver_restart(uint32_t queue_size);
uint32_t driver_read(uint64_t offset);
void driver_write(uint64_t offset, uint32_t value);
bool driver_sees_failure(void);

void *ram(uint64_t address);
struct vring driver_ring(unsigned queue);
/* Offers one chain, which ends at a part of size zero. The device is not told. */
void driver_offer(unsigned queue, const struct part *parts);
#define OFFER(queue, ...) driver_offer(queue, (struct part[]){__VA_ARGS__, {0}})
/* The bytes written to the next used chain, or -1 if there is none. */
int64_t driver_take(unsigned queue);
/* Tells the device, and lets it handle the host's events. */
void driver_notify(void);
