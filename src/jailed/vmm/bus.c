#include "jailed/vmm/bus.h"

#include <linux/kvm.h>
#include <linux/virtio_mmio.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include "jailed/common/report.h"
#include "jailed/vmm/serial.h"
#include "jailed/vmm/virtio/balloon.h"
#include "jailed/vmm/virtio/block.h"
#include "jailed/vmm/virtio/mmio.h"
#include "jailed/vmm/virtio/net.h"
#include "jailed/vmm/virtio/rng.h"
#include "jailed/vmm/virtio/vsock.h"

/* A slot fixes a device's address and interrupt. The guest numbers its disks in this order. */
enum slot_number {
    SLOT_IMAGE,
    SLOT_DISK,
    SLOT_VSOCK,
    SLOT_RNG,
    SLOT_NET,
    SLOT_VOLUMES,
    SLOT_BALLOON,
    SLOT_COUNT,
};
_Static_assert(VIRTIO_FIRST_INTERRUPT + SLOT_COUNT <= INTERRUPT_COUNT, "too few interrupt lines");

struct slot {
    struct virtio_device *device;
    struct watch notification;
};

pthread_mutex_t bus_lock = PTHREAD_MUTEX_INITIALIZER;

static int vm_fd;
static struct slot slots[SLOT_COUNT];
static struct serial serial;
static struct block image, disk, volumes;
static struct vsock vsock;
static struct virtio_device rng, balloon;
static struct net net;

/* Synchronous, unlike an irqfd, so no interrupt is ever on its way when the machine is saved. */
static void pulse(unsigned number) {
    MUST_IOCTL(vm_fd, KVM_IRQ_LINE, (&(struct kvm_irq_level){.irq = number, .level = 1}));
    MUST_IOCTL(vm_fd, KVM_IRQ_LINE, (&(struct kvm_irq_level){.irq = number, .level = 0}));
}

static uint64_t address_of(unsigned number) {
    return VIRTIO_BASE + (uint64_t)number * VIRTIO_WINDOW;
}

/* The eventfd is edge-triggered and never read: its 64-bit count cannot fill. */
static void on_notification(struct watch *watch, uint32_t events) {
    virtio_process(CONTAINER_OF(watch, struct slot, notification)->device);
}

static void plug(struct vm *vm, enum slot_number number, struct virtio_device *device) {
    device->memory = &vm->memory;
    device->interrupt = (struct interrupt){pulse, VIRTIO_FIRST_INTERRUPT + number};

    int fd = must_call(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
    /* With no length, any write matches, whichever queue it names. */
    struct kvm_ioeventfd doorbell = {.addr = address_of(number) + VIRTIO_MMIO_QUEUE_NOTIFY,
                                     .fd = fd};
    MUST_IOCTL(vm->fd, KVM_IOEVENTFD, &doorbell);
    slots[number] = (struct slot){device, {.fd = fd, .ready = on_notification}};
    must(watch_set(&slots[number].notification, EPOLLIN | EPOLLET), "epoll_ctl");
}

void bus_create(struct vm *vm, const struct bus_backing *backing) {
    vm_fd = vm->fd;
    serial =
        (struct serial){.interrupt = {pulse, SERIAL_INTERRUPT}, .console.fd = backing->console};
    must(block_init(&image, &backing->image), "io_uring for the image");
    must(block_init(&disk, &backing->disk), "io_uring for the disk");
    must(block_init(&volumes, &backing->volumes), "io_uring for the volumes");
    must(vsock_init(&vsock, backing->vsock_listener), "listening for vsock connections");
    rng_init(&rng);
    net_init(&net);
    balloon_init(&balloon);

    plug(vm, SLOT_IMAGE, &image.device);
    plug(vm, SLOT_DISK, &disk.device);
    plug(vm, SLOT_VSOCK, &vsock.device);
    plug(vm, SLOT_RNG, &rng);
    plug(vm, SLOT_NET, &net.device);
    plug(vm, SLOT_VOLUMES, &volumes.device);
    plug(vm, SLOT_BALLOON, &balloon);
}

void bus_limit_disk(const struct disk_rate *rate) {
    disk.rate = volumes.rate = *rate;
}

void bus_attach_tap(int tap) {
    must(net_attach(&net, tap), "watching the tap");
}

void bus_attach_volumes(const int *fds, unsigned count, uint32_t flags) {
    must(block_replace_layers(&volumes, fds, count, (uint8_t)(flags / VMM_FLAG_MAP_VOLUME(0))),
         "attaching the volumes");
}

void bus_describe(char *text, size_t capacity) {
    size_t size = 0;
    for (unsigned i = 0; i < SLOT_COUNT && size < capacity; i++)
        size += snprintf(text + size, capacity - size, " virtio_mmio.device=%d@%#lx:%u",
                         VIRTIO_WINDOW, address_of(i), slots[i].device->interrupt.number);
}

void bus_access_memory(uint64_t address, uint8_t *data, unsigned size, bool is_write) {
    uint64_t number = (address - VIRTIO_BASE) / VIRTIO_WINDOW, value = 0;
    struct virtio_device *device = number < SLOT_COUNT ? slots[number].device : NULL;
    if (is_write) {
        memcpy(&value, data, size);
        if (device)
            virtio_mmio_write(device, address % VIRTIO_WINDOW, size, value);
    } else {
        value = device ? virtio_mmio_read(device, address % VIRTIO_WINDOW, size) : UINT64_MAX;
        memcpy(data, &value, size);
    }
}

void bus_access_port(uint16_t port, uint8_t *data, bool is_write) {
    if (port >= SERIAL_PORT && port < SERIAL_PORT + SERIAL_REGISTER_COUNT) {
        if (is_write)
            serial_write(&serial, port - SERIAL_PORT, *data);
        else
            *data = serial_read(&serial, port - SERIAL_PORT);
    } else if (!is_write) {
        *data = port == RESET_PORT ? 0 : UINT8_MAX;
    } else if (port == RESET_PORT && *data == RESET_COMMAND) {
        bus_flush_console();
        stop("the guest's kernel panicked or rebooted");
    }
}

void bus_flush_console(void) {
    serial_flush(&serial);
}

static void for_each_device(void (*visit)(struct virtio_device *device)) {
    for (unsigned i = 0; i < SLOT_COUNT; i++)
        visit(slots[i].device);
}

void bus_drain(void) {
    for_each_device(virtio_drain);
}

void bus_state(struct state *state) {
    serial_state(&serial, state);
    for (unsigned i = 0; i < SLOT_COUNT; i++)
        virtio_state(slots[i].device, state);
}

void bus_resume(void) {
    for_each_device(virtio_resume);
}

void bus_process(void) {
    for_each_device(virtio_process);
}
