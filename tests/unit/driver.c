#include "driver.h"

#include <linux/virtio_config.h>

#include "jailed/vmm/virtio/mmio.h"
#include "lib/poller.h"

#define RING_ALIGNMENT 256

struct guest_memory memory;
unsigned interrupts;

static struct virtio_device *driven;
static uint16_t next_descriptor[DEVICE_QUEUES_MAX], next_used[DEVICE_QUEUES_MAX];

static void count_interrupt(unsigned number) {
    interrupts++;
}

uint32_t driver_read(uint64_t offset) {
    return virtio_mmio_read(driven, offset, sizeof(uint32_t));
}

void driver_write(uint64_t offset, uint32_t value) {
    virtio_mmio_write(driven, offset, sizeof value, value);
}

bool driver_sees_failure(void) {
    return driver_read(VIRTIO_MMIO_STATUS) & VIRTIO_CONFIG_S_NEEDS_RESET;
}

void *ram(uint64_t address) {
    return guest_memory_at(&memory, address, 1, MEMORY_READ);
}

struct vring driver_ring(unsigned queue) {
    struct vring ring;
    vring_init(&ring, DRIVER_QUEUE_SIZE, ram(queue * GUEST_PAGE), RING_ALIGNMENT);
    return ring;
}

static uint32_t address_of(const void *pointer) {
    return (const uint8_t *)pointer - memory.mapping;
}

void driver_restart(uint32_t queue_size) {
    driver_write(VIRTIO_MMIO_STATUS, 0);
    memset(ram(0), 0, DATA);
    driver_write(VIRTIO_MMIO_DRIVER_FEATURES_SEL, 1);
    driver_write(VIRTIO_MMIO_DRIVER_FEATURES, 1);
    driver_write(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_FEATURES_OK);
    for (unsigned queue = 0; queue < driven->type->queue_count; queue++) {
        struct vring ring = driver_ring(queue);
        next_descriptor[queue] = next_used[queue] = 0;
        driver_write(VIRTIO_MMIO_QUEUE_SEL, queue);
        driver_write(VIRTIO_MMIO_QUEUE_NUM, queue_size);
        driver_write(VIRTIO_MMIO_QUEUE_DESC_LOW, address_of(ring.desc));
        driver_write(VIRTIO_MMIO_QUEUE_AVAIL_LOW, address_of(ring.avail));
        driver_write(VIRTIO_MMIO_QUEUE_USED_LOW, address_of(ring.used));
        driver_write(VIRTIO_MMIO_QUEUE_READY, 1);
    }
    driver_write(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK);
    interrupts = 0;
}

void driver_start(struct virtio_device *device) {
    assert_int_equal(guest_memory_init(&memory, 2 * HOLE_START, HOLE_START, HOLE_END), 0);
    driven = device;
    device->memory = &memory;
    device->interrupt.pulse = count_interrupt;
    driver_restart(DRIVER_QUEUE_SIZE);
    assert_true(virtio_is_running(device));
}

void driver_offer(unsigned queue, const struct part *parts) {
    struct vring ring = driver_ring(queue);
    ring.avail->ring[ring.avail->idx++ % ring.num] = next_descriptor[queue] % ring.num;
    for (const struct part *part = parts; part->size > 0; part++) {
        uint16_t index = next_descriptor[queue]++;
        ring.desc[index % ring.num] = (struct vring_desc){
            .addr = part->address,
            .len = part->size,
            .flags =
                (part->writable ? VRING_DESC_F_WRITE : 0) | (part[1].size ? VRING_DESC_F_NEXT : 0),
            .next = (index + 1) % ring.num,
        };
    }
}

int64_t driver_take(unsigned queue) {
    struct vring ring = driver_ring(queue);
    if (next_used[queue] == ring.used->idx)
        return -1;
    return ring.used->ring[next_used[queue]++ % ring.num].len;
}

void driver_notify(void) {
    virtio_process(driven);
    poller_wait(0);
    poller_dispatch();
}
