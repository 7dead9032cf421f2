#include "vmm/machine.h"

#include <linux/kvm.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "jailed/report.h"
#include "vmm/bus.h"
#include "vmm/memory_layer.h"
#include "vmm/vcpus.h"

/* What a snapshot must agree on with the machine that loads it. */
struct shape {
    uint64_t vcpus, memory_bytes, image_bytes, disk_bytes;
};

static struct vm vm;
static struct shape shape;
static bool savable;

static bool is_disk_size(uint64_t bytes) {
    return bytes > 0 && bytes <= VMM_DISK_BYTES_MAX && bytes % VMM_DISK_BLOCK == 0;
}

static void create_memory(void) {
    must(guest_memory_init(&vm.memory, shape.memory_bytes, MEMORY_HOLE_START, MEMORY_HOLE_END),
         "mapping the guest's memory");
    for (unsigned i = 0; i < vm.memory.region_count; i++) {
        const struct memory_region *region = &vm.memory.regions[i];
        struct kvm_userspace_memory_region slot = {
            .slot = i,
            .flags = savable ? KVM_MEM_LOG_DIRTY_PAGES : 0,
            .guest_phys_addr = region->address,
            .memory_size = region->size,
            .userspace_addr = (uintptr_t)(vm.memory.mapping + region->offset),
        };
        MUST_IOCTL(vm.fd, KVM_SET_USER_MEMORY_REGION, &slot);
    }
}

static void create_devices(const struct vmm_request *request, const int *fds) {
    struct bus_backing backing = {
        .image = {.size = shape.image_bytes},
        .disk = {.size = shape.disk_bytes, .writable = true},
        .volumes = {.size = VMM_VOLUMES_MAX * VMM_VOLUME_BYTES_MAX, .stride = VMM_VOLUME_BYTES_MAX},
        .vsock_listener = fds[VMM_FD_VSOCK_LISTENER],
        .console = fds[VMM_FD_CONSOLE],
    };
    must(disk_push_layer(&backing.image, fds[VMM_FD_IMAGE]), "adding the image");
    if (request->operation == VMM_RESTORE)
        must(disk_push_layer(&backing.disk, fds[VMM_FD_BASE_DISK]), "adding the base disk");
    must(disk_push_layer(&backing.disk, fds[VMM_FD_DISK]), "adding the disk");
    /* Until a volume takes its place, each reads as the image, which the guest has anyway. */
    for (unsigned i = 0; i < VMM_VOLUMES_MAX; i++)
        must(disk_push_layer(&backing.volumes, dup(fds[VMM_FD_IMAGE])), "adding a volume");
    bus_create(&vm, &backing);
    bus_limit_disk(&request->disk_rate);
}

void machine_create(const struct vmm_request *request, const int *fds) {
    shape = (struct shape){request->vcpus, request->memory_bytes, request->image_bytes,
                           request->disk_bytes};
    if (shape.vcpus < 1 || shape.vcpus > VMM_VCPUS_MAX || shape.memory_bytes % MIB != 0 ||
        shape.memory_bytes < VMM_MEMORY_MIB_MIN * MIB ||
        shape.memory_bytes > VMM_MEMORY_MIB_MAX * MIB || !is_disk_size(shape.image_bytes) ||
        !is_disk_size(shape.disk_bytes))
        stop("the machine's size is out of range");
    savable = request->operation == VMM_BOOT && (request->flags & VMM_FLAG_SAVABLE);
    vm.vcpu_count = shape.vcpus;

    vm.fd = MUST_IOCTL(VMM_KVM_FD, KVM_CREATE_VM, 0);
    /* Once the interrupt controller exists, each new memory slot waits out a grace period. */
    create_memory();
    create_devices(request, fds);
    arch_create_platform(&vm);
    vcpus_create(&vm, VMM_KVM_FD);
    close(VMM_KVM_FD);
}

void machine_boot(const int *fds) {
    char devices[1024];
    bus_describe(devices, sizeof devices);
    arch_boot(&vm, fds[VMM_FD_KERNEL], fds[VMM_FD_INITRAMFS], devices);
    close(fds[VMM_FD_KERNEL]);
    close(fds[VMM_FD_INITRAMFS]);
    vcpus_run();
}

static void header_state(struct state *state, struct memory_layer *layer) {
    struct shape saved = shape;
    STATE_FIELD(state, saved);
    state_require(state, memcmp(&saved, &shape, sizeof shape) == 0);
    STATE_FIELD(state, *layer);
}

void machine_restore(const int *fds) {
    struct state state;
    struct memory_layer layer;
    state_begin(&state, fds[VMM_FD_BASE_STATE], true);
    header_state(&state, &layer);
    must(state.error, "reading the snapshot");
    /* Memory first: restoring kvmclock writes to it. */
    must(memory_layer_map(&layer, &vm.memory, fds[VMM_FD_BASE_MEMORY]), "mapping the snapshot");
    arch_state(&vm, &state);
    bus_state(&state);
    must(state_end(&state), "reading the snapshot");
    close(fds[VMM_FD_BASE_STATE]);
    close(fds[VMM_FD_BASE_MEMORY]);

    bus_resume();
    vcpus_run();
}

/* Adds the pages that the guest wrote to those that the VMM did. */
static void collect_dirty_pages(void) {
    static uint64_t log[BITMAP_WORDS(VMM_MEMORY_MIB_MAX * MIB / GUEST_PAGE)];
    for (unsigned i = 0; i < vm.memory.region_count; i++) {
        const struct memory_region *region = &vm.memory.regions[i];
        struct kvm_dirty_log query = {.slot = i, .dirty_bitmap = log};
        MUST_IOCTL(vm.fd, KVM_GET_DIRTY_LOG, &query);
        uint64_t *written = vm.memory.written + BITMAP_WORDS(region->offset / GUEST_PAGE);
        for (uint64_t word = 0; word < BITMAP_WORDS(region->size / GUEST_PAGE); word++)
            written[word] |= log[word];
    }
}

void machine_save(const int *fds) {
    if (!savable)
        stop("this machine was not started to be saved");
    savable = false;
    vcpus_park();
    bus_drain();

    struct memory_layer layer;
    collect_dirty_pages();
    must(memory_layer_write(&layer, &vm.memory, fds[VMM_FD_SAVE_MEMORY]), "writing the memory");

    struct state state;
    state_begin(&state, fds[VMM_FD_SAVE_STATE], false);
    header_state(&state, &layer);
    arch_state(&vm, &state);
    bus_state(&state);
    must(state_end(&state), "writing the state");
    close(fds[VMM_FD_SAVE_STATE]);
    close(fds[VMM_FD_SAVE_MEMORY]);
}
