/* The machine's devices: where each one sits, and which one a guest's access reaches.
 *
 * One lock covers them all. The I/O thread holds it while it dispatches events, and a vCPU thread
 * while it serves an exit. Every call below needs it. */
#pragma once

#include <pthread.h>

#include "jailed/vmm/arch.h"
#include "jailed/vmm/disk.h"
#include "mayfly/vmm_protocol.h"

extern pthread_mutex_t bus_lock;

struct bus_backing {
    struct disk image, disk, volumes;
    int vsock_listener, console;
};

void bus_create(struct vm *vm, const struct bus_backing *backing);
void bus_limit_disk(const struct disk_rate *rate);
void bus_attach_tap(int tap);
/* Takes the descriptors. `flags` are the request's. */
void bus_attach_volumes(const int *fds, unsigned count, uint32_t flags);
/* The kernel arguments that tell the guest where its devices are. */
void bus_describe(char *text, size_t capacity);

/* `data` holds `size` bytes: at most 8 for memory, one for a port. */
void bus_access_memory(uint64_t address, uint8_t *data, unsigned size, bool is_write);
void bus_access_port(uint16_t port, uint8_t *data, bool is_write);
void bus_flush_console(void);

void bus_drain(void);
void bus_state(struct state *state);
void bus_resume(void);
/* After a pause, whose draining may have left news untold. */
void bus_process(void);
