#include "jailed/vmm/virtio/device.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>

#define VERSION_1 ((uint64_t)1 << VIRTIO_F_VERSION_1)
#define EVENT_INDEXES ((uint64_t)1 << VIRTIO_RING_F_EVENT_IDX)

uint64_t virtio_offered_features(const struct virtio_device *device) {
    return device->features | VERSION_1 | EVENT_INDEXES;
}

bool virtio_is_running(const struct virtio_device *device) {
    const uint32_t good = VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK;
    const uint32_t bad = VIRTIO_CONFIG_S_NEEDS_RESET | VIRTIO_CONFIG_S_FAILED;
    return (device->registers.status & (good | bad)) == good;
}

/* What running relies on, whether the driver or a state file says that the device runs. */
static bool can_run(const struct virtio_device *device) {
    for (unsigned i = 0; i < device->type->queue_count; i++) {
        const struct virtqueue *queue = &device->registers.queues[i];
        if (!queue->ready || !virtqueue_is_valid(queue, device->memory))
            return false;
    }
    return true;
}

static void raise_interrupt(struct virtio_device *device, uint32_t cause) {
    device->registers.interrupt_status |= cause;
    interrupt_raise(&device->interrupt);
}

void virtio_fail(struct virtio_device *device) {
    device->registers.status |= VIRTIO_CONFIG_S_NEEDS_RESET;
    raise_interrupt(device, VIRTIO_MMIO_INT_CONFIG);
}

void virtio_set_status(struct virtio_device *device, uint32_t status) {
    struct virtio_registers *registers = &device->registers;
    if (status == 0) {
        virtio_drain(device);
        if (device->type->reset)
            device->type->reset(device);
        *registers = (struct virtio_registers){0};
        return;
    }

    /* Section 2.2.2: features that cannot work leave FEATURES_OK unset. */
    if (!(registers->driver_features & VERSION_1) ||
        (registers->driver_features & ~virtio_offered_features(device)))
        status &= ~VIRTIO_CONFIG_S_FEATURES_OK;
    /* Only a reset clears a bit. */
    registers->status |= status & UINT8_MAX;
    if (virtio_is_running(device) && !can_run(device))
        virtio_fail(device);
    if (device->type->is_notified_early)
        virtio_process(device);
}

static bool has_event_indexes(const struct virtio_device *device) {
    return device->registers.driver_features & EVENT_INDEXES;
}

static void ask_for_notice(struct virtio_device *device, unsigned queue) {
    if (has_event_indexes(device))
        virtqueue_ask_for_notice(&device->registers.queues[queue], device->memory);
}

bool virtio_pop(struct virtio_device *device, unsigned queue, struct chain *ret_chain) {
    if (!virtio_is_running(device))
        return false;
    int result = virtqueue_pop(&device->registers.queues[queue], device->memory, ret_chain);
    if (result == 0 && queue == 0 && device->type->receives) {
        ask_for_notice(device, queue);
        result = virtqueue_pop(&device->registers.queues[queue], device->memory, ret_chain);
    }
    if (result < 0)
        virtio_fail(device);
    return result > 0;
}

void virtio_push(struct virtio_device *device, unsigned queue, uint16_t head, uint32_t written) {
    virtqueue_push(&device->registers.queues[queue], device->memory, head, written);
}

static void announce_news(struct virtio_device *device) {
    bool wanted = false;
    for (unsigned i = 0; i < device->type->queue_count; i++)
        wanted |= virtqueue_wants_interrupt(&device->registers.queues[i], device->memory,
                                            has_event_indexes(device));
    if (wanted)
        raise_interrupt(device, VIRTIO_MMIO_INT_VRING);
}

void virtio_process(struct virtio_device *device) {
    if (!virtio_is_running(device))
        return;
    for (unsigned i = device->type->receives; i < device->type->queue_count; i++)
        ask_for_notice(device, i);
    device->type->process(device);
    announce_news(device);
}

void virtio_drain(struct virtio_device *device) {
    if (device->type->drain)
        device->type->drain(device);
}

void virtio_state(struct virtio_device *device, struct state *state) {
    STATE_FIELD(state, device->registers);
    if (device->type->state)
        device->type->state(device, state);
    if (!state_require(state, !virtio_is_running(device) || can_run(device)))
        device->registers = (struct virtio_registers){0};
}

void virtio_resume(struct virtio_device *device) {
    if (!virtio_is_running(device))
        return;
    if (device->registers.interrupt_status)
        interrupt_raise(&device->interrupt);
    if (device->type->restored)
        device->type->restored(device);
    /* A notification may have been on its way when the machine was saved. */
    virtio_process(device);
}
