#include "jailed/vmm/machine.h"

#include <errno.h>
#include <linux/kvm.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "jailed/common/report.h"
#include "jailed/vmm/bus.h"
#include "jailed/vmm/capture.h"
#include "jailed/vmm/layer.h"
#include "jailed/vmm/lazy.h"
#include "jailed/vmm/memory_layer.h"
#include "jailed/vmm/memory_slots.h"
#include "jailed/vmm/vcpus.h"
#include "jailed/vmm/working_set.h"
#include "mayfly/working_set_format.h"

_Static_assert(WORKING_SET_CHUNK == LAYER_CHUNK, "a working set takes the place of whole chunks");

/* What a snapshot must agree on with the machine that loads it. */
struct shape {
    uint64_t vcpus, memory_bytes, image_bytes, disk_bytes;
};

static struct vm vm;
static struct shape shape;
static struct memory_layer base, working_set;
static int working_set_fd = -1;
static struct disk disk;
static struct dirty_bitmap disk_dirty_bitmap;
static bool is_paused;
static uint64_t paused_at;

static bool is_disk_size(uint64_t bytes) {
    return bytes > 0 && bytes <= VMM_DISK_BYTES_MAX && bytes % VMM_DISK_BLOCK == 0;
}

static int last_file(const struct vmm_request *request, const int *fds) {
    return fds[VMM_FD_RESTORE_COUNT + request->layer_count + request->volume_count];
}

/* Before there is a VM, which would have to hear of each change. A layer brings its own copies of
 * most pages that a clone writes. */
static void create_memory(const struct vmm_request *request, const int *fds) {
    must(guest_memory_init(&vm.memory, shape.memory_bytes, MEMORY_HOLE_START, MEMORY_HOLE_END),
         "mapping the guest's memory");
    if (!(request->flags & VMM_FLAG_WORKING_SET))
        return;
    working_set_fd = last_file(request, fds);
    must(working_set_map(&vm.memory, working_set_fd, request->layer_count == 0, working_set.chunks),
         "mapping the working set");
}

static void create_slots(const struct vmm_request *request) {
    struct memory_range unlogged[BOOT_RANGE_COUNT] = {
        {KERNEL_TEXT_START, KERNEL_TEXT_START + KERNEL_TEXT_BYTES}};
    if (request->operation == VMM_BOOT)
        arch_boot_ranges(&vm, unlogged);
    memory_slots_create(&vm, unlogged,
                        request->operation == VMM_BOOT ? BOOT_RANGE_COUNT : working_set_fd >= 0);
}

/* A disk that starts cold differs from nothing by all that mke2fs has written. */
static void note_formatted_blocks(int fd) {
    for (off_t start, end = 0; (start = lseek(fd, end, SEEK_DATA)) >= 0;) {
        end = MIN(lseek(fd, start, SEEK_HOLE), (off_t)disk.size);
        must_call(end > start ? 0 : -1, "reading the disk");
        bitmap_cover(disk_dirty_bitmap.recent.written, start, end - start, VMM_DISK_BLOCK);
    }
}

static void create_disk(const struct vmm_request *request, const int *fds) {
    disk = (struct disk){.size = shape.disk_bytes, .writable = true, .dirty = &disk_dirty_bitmap};
    must(dirty_bitmap_init(&disk_dirty_bitmap, disk.size / VMM_DISK_BLOCK), "adding the disk");
    if (request->operation == VMM_RESTORE)
        must(disk_push_layer(&disk, fds[VMM_FD_BASE_DISK]), "adding the base disk");
    else
        note_formatted_blocks(fds[VMM_FD_DISK]);
    for (unsigned i = 0; i < request->layer_count; i++)
        must(disk_push_layer(&disk, fds[VMM_FD_RESTORE_COUNT + i]), "adding a layer");
    must(disk_push_layer(&disk, fds[VMM_FD_DISK]), "adding the disk");
}

static void create_devices(const struct vmm_request *request, const int *fds) {
    struct bus_backing backing = {
        .image = {.size = shape.image_bytes,
                  .file_sizes = {shape.image_bytes},
                  .mapped_layers = !!(request->flags & VMM_FLAG_MAP_IMAGE)},
        .disk = disk,
        .volumes = {.size = VMM_VOLUMES_MAX * VMM_VOLUME_BYTES_MAX,
                    .writable = true,
                    .stride = VMM_VOLUME_BYTES_MAX},
        .vsock_listener = fds[VMM_FD_VSOCK_LISTENER],
        .console = fds[VMM_FD_CONSOLE],
    };
    must(disk_push_layer(&backing.image, fds[VMM_FD_IMAGE]), "adding the image");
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

    vm.vcpu_count = shape.vcpus;
    vm.cpu_template = MIN((uint8_t)(request->flags >> VMM_CPU_TEMPLATE_SHIFT), FEATURES_HOST);
    create_memory(request, fds);

    if (MUST_IOCTL(VMM_KVM_FD, KVM_GET_API_VERSION, 0) != KVM_API_VERSION)
        stop("this host's KVM has another API than version %d", KVM_API_VERSION);
    /* Even a stop or a freeze interrupts it. */
    vm.fd = must_call(TEMP_FAILURE_RETRY(ioctl(VMM_KVM_FD, KVM_CREATE_VM, 0)), "KVM_CREATE_VM");
    create_slots(request);
    create_disk(request, fds);
    create_devices(request, fds);
    arch_read_host_cpu(VMM_KVM_FD);
    arch_create_platform(&vm);
    vcpus_create(&vm, VMM_KVM_FD);
    if (request->operation == VMM_BOOT) {
        arch_prepare_boot(&vm);
        memory_slots_log_all(&vm);
    }
    if (request->flags & VMM_FLAG_LAZY)
        lazy_start(&vm.memory, last_file(request, fds));
    close(VMM_KVM_FD);
    close(VMM_USERFAULT_FD);
}

void machine_boot(const int *fds) {
    char devices[1024];
    bus_describe(devices, sizeof devices);
    arch_boot(&vm, fds[VMM_FD_KERNEL], fds[VMM_FD_INITRAMFS], devices);
    close(fds[VMM_FD_KERNEL]);
    close(fds[VMM_FD_INITRAMFS]);
    vcpus_run();
}

static void header_state(struct state *state) {
    struct shape saved = shape;
    STATE_FIELD(state, saved);
    state_require(state, memcmp(&saved, &shape, sizeof shape) == 0);
    /* The format has room for 8 GiB, and grows only for a larger guest. */
    uint64_t chunks = ROUND_UP(MAX(shape.memory_bytes, 8 * GIB), LAYER_CHUNK) / LAYER_CHUNK;
    state_bytes(state, base.chunks, BITMAP_WORDS(chunks) * sizeof *base.chunks);
}

void machine_restore(const struct vmm_request *request, const int *fds) {
    struct state state;
    state_begin(&state, fds[VMM_FD_BASE_STATE], true);
    if (state.error == -ENOTSUP)
        stop_as_incompatible("it was made by a later release");
    header_state(&state);
    must(state.error, "reading the snapshot");

    /* Memory first: restoring kvmclock writes to it. */
    must(memory_layer_map(&base, &working_set, &vm.memory, fds[VMM_FD_BASE_MEMORY]),
         "mapping the snapshot");
    for (unsigned i = 1; i <= request->layer_count; i++)
        must(layer_apply(&vm.memory, &disk, i, lazy_register), "mapping a layer");
    if (request->volume_count > 0)
        bus_attach_volumes(fds + VMM_FD_RESTORE_COUNT + request->layer_count, request->volume_count,
                           request->flags);
    arch_state(&vm, &state);
    bus_state(&state);
    must(state_end(&state), "reading the snapshot");
    close(fds[VMM_FD_BASE_STATE]);
    close(fds[VMM_FD_BASE_MEMORY]);

    bus_resume();
    vcpus_run();
}

static void collect_dirty_pages(void) {
    memory_slots_collect_dirty(&vm);
    if (working_set_fd >= 0)
        must(working_set_collect_dirty(&vm.memory, working_set_fd), "comparing the kernel's text");
}

static void write_state(int fd) {
    struct state state;
    arch_set_clock_back(&vm, paused_at);
    state_begin(&state, fd, false);
    header_state(&state);
    arch_state(&vm, &state);
    bus_state(&state);
    must(state_end(&state), "writing the state");
    close(fd);
}

void machine_pause(void) {
    if (is_paused)
        return;
    vcpus_park();
    bus_drain();
    is_paused = true;
    paused_at = arch_read_clock(&vm);
}

bool machine_is_paused(void) {
    return is_paused;
}

void machine_resume(bool is_sealed) {
    if (!is_paused)
        return;
    if (is_sealed) {
        dirty_bitmap_seal(&vm.memory.dirty);
        dirty_bitmap_seal(&disk_dirty_bitmap);
    }
    is_paused = false;
    arch_set_clock_back(&vm, paused_at);
    bus_process();
    vcpus_run();
}

void machine_capture_state(int fd, bool is_base) {
    bus_drain();
    if (is_base) {
        collect_dirty_pages();
        memory_layer_mark(&base, &vm.memory);
    }
    write_state(fd);
    collect_dirty_pages();
}

/* If the core stops reading, it has given the capture up. */
void machine_capture_runs(int socket, bool is_whole) {
    capture_send(socket, &vm.memory, &disk, is_whole);
    close(socket);
}
