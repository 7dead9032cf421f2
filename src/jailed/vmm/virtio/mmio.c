#include "jailed/vmm/virtio/mmio.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <string.h>

#define MAGIC 0x74726976 /* "virt" */
#define TRANSPORT_VERSION 2
#define VENDOR 0x594c464d /* "MFLY" */

static struct virtqueue *selected_queue(struct virtio_device *device) {
    uint64_t index = device->registers.selected_queue;
    return index < device->type->queue_count ? &device->registers.queues[index] : NULL;
}

static void set_half(uint64_t *field, bool high, uint32_t value) {
    *field = high ? (*field & UINT32_MAX) | (uint64_t)value << 32 : (*field >> 32 << 32) | value;
}

static uint64_t read_config(const struct virtio_device *device, uint64_t offset, unsigned size) {
    uint64_t value = 0;
    if (size <= sizeof value && offset < device->config_size &&
        size <= device->config_size - offset)
        memcpy(&value, (const char *)device->config + offset, size);
    return value;
}

uint64_t virtio_mmio_read(struct virtio_device *device, uint64_t offset, unsigned size) {
    if (offset >= VIRTIO_MMIO_CONFIG)
        return read_config(device, offset - VIRTIO_MMIO_CONFIG, size);
    if (size != sizeof(uint32_t))
        return 0;

    const struct virtio_registers *registers = &device->registers;
    const struct virtqueue *queue = selected_queue(device);
    switch (offset) {
    case VIRTIO_MMIO_MAGIC_VALUE:
        return MAGIC;
    case VIRTIO_MMIO_VERSION:
        return TRANSPORT_VERSION;
    case VIRTIO_MMIO_DEVICE_ID:
        return device->type->id;
    case VIRTIO_MMIO_VENDOR_ID:
        return VENDOR;
    case VIRTIO_MMIO_DEVICE_FEATURES:
        if (registers->device_features_page > 1)
            return 0;
        return (uint32_t)(virtio_offered_features(device) >> 32 * registers->device_features_page);
    case VIRTIO_MMIO_QUEUE_NUM_MAX:
        return queue ? QUEUE_SIZE_MAX >> device->type->has_short_queues : 0;
    case VIRTIO_MMIO_QUEUE_READY:
        return queue ? queue->ready : 0;
    case VIRTIO_MMIO_INTERRUPT_STATUS:
        return registers->interrupt_status;
    case VIRTIO_MMIO_STATUS:
        return registers->status;
    case VIRTIO_MMIO_SHM_LEN_LOW:
    case VIRTIO_MMIO_SHM_LEN_HIGH:
    case VIRTIO_MMIO_SHM_BASE_LOW:
    case VIRTIO_MMIO_SHM_BASE_HIGH:
        return UINT32_MAX; /* there is no shared memory region */
    default:
        return 0;
    }
}

static void write_queue_register(struct virtio_device *device, uint64_t offset, uint32_t value) {
    struct virtqueue *queue = selected_queue(device);
    /* The queues are checked when the device starts, and frozen from then until its reset. */
    if (!queue || (device->registers.status & VIRTIO_CONFIG_S_DRIVER_OK))
        return;

    switch (offset) {
    case VIRTIO_MMIO_QUEUE_NUM:
        queue->size = value;
        break;
    case VIRTIO_MMIO_QUEUE_READY:
        queue->ready = value == 1;
        break;
    case VIRTIO_MMIO_QUEUE_DESC_LOW:
    case VIRTIO_MMIO_QUEUE_DESC_HIGH:
        set_half(&queue->descriptors, offset == VIRTIO_MMIO_QUEUE_DESC_HIGH, value);
        break;
    case VIRTIO_MMIO_QUEUE_AVAIL_LOW:
    case VIRTIO_MMIO_QUEUE_AVAIL_HIGH:
        set_half(&queue->available, offset == VIRTIO_MMIO_QUEUE_AVAIL_HIGH, value);
        break;
    case VIRTIO_MMIO_QUEUE_USED_LOW:
    case VIRTIO_MMIO_QUEUE_USED_HIGH:
        set_half(&queue->used, offset == VIRTIO_MMIO_QUEUE_USED_HIGH, value);
        break;
    default:
        break;
    }
}

void virtio_mmio_write(struct virtio_device *device, uint64_t offset, unsigned size,
                       uint64_t value) {
    if (size != sizeof(uint32_t))
        return;

    struct virtio_registers *registers = &device->registers;
    uint32_t word = value;
    switch (offset) {
    case VIRTIO_MMIO_DEVICE_FEATURES_SEL:
        registers->device_features_page = word;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES_SEL:
        registers->driver_features_page = word;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES:
        if (registers->driver_features_page <= 1 &&
            !(registers->status & VIRTIO_CONFIG_S_FEATURES_OK))
            set_half(&registers->driver_features, registers->driver_features_page, word);
        break;
    case VIRTIO_MMIO_QUEUE_SEL:
        registers->selected_queue = word;
        break;
    case VIRTIO_MMIO_INTERRUPT_ACK:
        registers->interrupt_status &= ~word;
        break;
    case VIRTIO_MMIO_STATUS:
        virtio_set_status(device, word);
        break;
    default:
        write_queue_register(device, offset, word);
    }
}
