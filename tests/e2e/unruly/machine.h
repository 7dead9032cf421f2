/* All that a tiny guest has: it runs in place of Linux, with no interrupts and no library. */
#pragma once

#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <stdbool.h>

#include "jailed/vmm/x86/layout.h"

#define RING_SIZE 128
/* Free RAM, up to the 128 MiB that the guest has. */
#define SPARE (32 * MIB)
#define RAM_END (128 * MIB)

enum device {
    DISK = 1,
    VSOCK,
    RNG,
    NET,
};

struct ring {
    _Alignas(4096) struct vring_desc table[RING_SIZE];
    uint16_t flags, offered, heads[RING_SIZE + 2];
    uint16_t used_flags, used;
    struct vring_used_elem results[RING_SIZE + 1];
};

/* Of the device that was started last. */
extern volatile struct ring rings[3];

/* Breaks the rule of that name, and says what came of it. */
void misbehave(const char *rule);

void say(const char *text);
void say_number(uint64_t number);
void write_port(uint16_t port, uint8_t value);

volatile uint32_t *device_register(unsigned offset);
void start_device(enum device device, uint32_t queue_size);
void describe(unsigned queue, unsigned index, uint64_t address, uint32_t size, uint16_t flags);
void offer(unsigned queue, uint16_t head);
/* Waits until all that was offered has been used. False if the device fails instead. */
bool await_use(unsigned queue);
/* The bytes that were written to the last chain. */
uint32_t last_result(unsigned queue);
