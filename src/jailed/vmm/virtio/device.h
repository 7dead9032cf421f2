/* What all virtio devices have in common (virtio 1.2, chapter 2). A device depends on guest
 * memory and an interrupt line, never on KVM, so tests run it as it is. */
#pragma once

#include "jailed/vmm/interrupt.h"
#include "jailed/vmm/state.h"
#include "jailed/vmm/virtio/queue.h"

#define DEVICE_QUEUES_MAX 3

struct virtio_device;

struct virtio_type {
    uint32_t id;
    unsigned queue_count;
    /* Does all the work that can be done now. Called on the I/O thread, while the device runs. */
    void (*process)(struct virtio_device *device);

    /* The rest are optional. */

    /* Its queues are offered at half the size, since a driver keeps memory for each entry. */
    bool has_short_queues;
    /* Its first queue holds empty buffers, and more of them are news only once it has run out. */
    bool receives;
    /* Its driver may notify it before DRIVER_OK. */
    bool is_notified_early;
    /* Finishes all work in flight: afterwards nothing touches guest memory. */
    void (*drain)(struct virtio_device *device);
    /* Forgets all that belongs to the driver. */
    void (*reset)(struct virtio_device *device);
    /* Saves or loads what it has besides its registers. */
    void (*state)(struct virtio_device *device, struct state *state);
    /* The running device has been loaded into a new process. */
    void (*restored)(struct virtio_device *device);
};

/* All that the driver can set. Saved as it is. */
struct virtio_registers {
    uint64_t driver_features;
    uint32_t status, interrupt_status;
    uint32_t device_features_page, driver_features_page;
    uint64_t selected_queue;
    struct virtqueue queues[DEVICE_QUEUES_MAX];
};

struct virtio_device {
    const struct virtio_type *type;
    struct guest_memory *memory;
    struct interrupt interrupt;
    uint64_t features; /* the type's own; VIRTIO_F_VERSION_1 and event indexes are implied */
    const void *config;
    size_t config_size;
    struct virtio_registers registers;
};

uint64_t virtio_offered_features(const struct virtio_device *device);
bool virtio_is_running(const struct virtio_device *device);
/* A write to the status register; zero resets the device. */
void virtio_set_status(struct virtio_device *device, uint32_t status);
/* The driver broke a rule: the device does nothing more until it is reset (section 2.1.2). */
void virtio_fail(struct virtio_device *device);

/* Takes the next chain from a queue. A bad one fails the device. */
bool virtio_pop(struct virtio_device *device, unsigned queue, struct chain *ret_chain);
void virtio_push(struct virtio_device *device, unsigned queue, uint16_t head, uint32_t written);

/* Lets the device work, then interrupts the driver if it has news. */
void virtio_process(struct virtio_device *device);

void virtio_drain(struct virtio_device *device);
void virtio_state(struct virtio_device *device, struct state *state);
/* Starts a loaded device where the saved one stopped. */
void virtio_resume(struct virtio_device *device);
