#include "machine.h"

#include <linux/virtio_config.h>

#define PRESENT_WRITABLE 0x3
#define LARGE_UNCACHED 0x90

volatile struct ring rings[3];

static enum device current;
/* The test writes a rule's name over this. */
static volatile char rule[32] = "THE RULE'S NAME GOES HERE";

void write_port(uint16_t port, uint8_t value) {
    __asm__ volatile("outb %0, %1" : : "a"(value), "Nd"(port));
}

void say(const char *text) {
    while (*text)
        write_port(SERIAL_PORT, *text++);
}

void say_number(uint64_t number) {
    char digits[21] = {0}, *first = &digits[20];
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    say(first);
}

static volatile void *at(uint64_t address) {
    return (volatile void *)address; // NOLINT(performance-no-int-to-ptr)
}

volatile uint32_t *device_register(unsigned offset) {
    return at(VIRTIO_BASE + current * VIRTIO_WINDOW + offset);
}

void start_device(enum device device, uint32_t queue_size) {
    current = device;
    *device_register(VIRTIO_MMIO_STATUS) = 0;
    *device_register(VIRTIO_MMIO_DRIVER_FEATURES_SEL) = 1;
    *device_register(VIRTIO_MMIO_DRIVER_FEATURES) = 1;
    for (unsigned queue = 0; queue < ARRAY_SIZE(rings); queue++) {
        rings[queue].offered = rings[queue].used = 0;
        *device_register(VIRTIO_MMIO_QUEUE_SEL) = queue;
        *device_register(VIRTIO_MMIO_QUEUE_NUM) = queue_size;
        *device_register(VIRTIO_MMIO_QUEUE_DESC_LOW) = (uintptr_t)rings[queue].table;
        *device_register(VIRTIO_MMIO_QUEUE_AVAIL_LOW) = (uintptr_t)&rings[queue].flags;
        *device_register(VIRTIO_MMIO_QUEUE_USED_LOW) = (uintptr_t)&rings[queue].used_flags;
        *device_register(VIRTIO_MMIO_QUEUE_READY) = 1;
    }
    *device_register(VIRTIO_MMIO_STATUS) = VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK;
}

void describe(unsigned queue, unsigned index, uint64_t address, uint32_t size, uint16_t flags) {
    rings[queue].table[index] = (struct vring_desc){address, size, flags, index + 1};
}

void offer(unsigned queue, uint16_t head) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    rings[queue].heads[rings[queue].offered % RING_SIZE] = head;
    rings[queue].offered++;
    *device_register(VIRTIO_MMIO_QUEUE_NOTIFY) = queue;
}

bool await_use(unsigned queue) {
    while (!(*device_register(VIRTIO_MMIO_STATUS) & VIRTIO_CONFIG_S_NEEDS_RESET))
        if (rings[queue].used == rings[queue].offered)
            return true;
    return false;
}

uint32_t last_result(unsigned queue) {
    return rings[queue].results[(uint16_t)(rings[queue].used - 1) % RING_SIZE].len;
}

/* The VMM has mapped only the first GiB. */
static void map_devices(void) {
    static _Alignas(4096) volatile uint64_t directory[512];
    directory[VIRTIO_BASE % GIB / (2 * MIB)] = VIRTIO_BASE | PRESENT_WRITABLE | LARGE_UNCACHED;
    volatile uint64_t *gibibytes = at(BOOT_PAGE_TABLES + 4096);
    gibibytes[VIRTIO_BASE / GIB] = (uintptr_t)directory | PRESENT_WRITABLE;
}

_Noreturn void _start(void);
_Noreturn void _start(void) {
    map_devices();
    misbehave((const char *)rule);
    /* Whatever it did, the VMM must still serve. */
    start_device(RNG, RING_SIZE);
    describe(0, 0, SPARE, 1, VRING_DESC_F_WRITE);
    offer(0, 0);
    say(await_use(0) ? "; alive\n" : "; dead\n");
    for (;;)
        write_port(RESET_PORT, RESET_COMMAND);
}
