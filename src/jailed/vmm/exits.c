#include "jailed/vmm/exits.h"

#include "jailed/common/report.h"
#include "jailed/vmm/bus.h"

static void serve_port(struct kvm_run *run) {
    uint8_t *data = (uint8_t *)run + run->io.data_offset;
    for (size_t i = 0; i < (size_t)run->io.count * run->io.size; i++)
        bus_access_port(run->io.port + i % run->io.size, data + i,
                        run->io.direction == KVM_EXIT_IO_OUT);
}

void exit_serve(struct kvm_run *run) {
    switch (run->exit_reason) {
    case KVM_EXIT_MMIO:
        bus_access_memory(run->mmio.phys_addr, run->mmio.data,
                          MIN(run->mmio.len, sizeof run->mmio.data), run->mmio.is_write);
        break;
    case KVM_EXIT_IO:
        serve_port(run);
        break;
    case KVM_EXIT_SHUTDOWN:
        bus_flush_console();
        stop("the guest's CPU shut down after a triple fault");
    default:
        bus_flush_console();
        stop("KVM could not go on with the guest (exit reason %u)", run->exit_reason);
    }
}
