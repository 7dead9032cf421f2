/* For ThreadSanitizer: a VMM's real threads, on the stand-in for KVM. Four vCPUs start, use and
 * reset the devices, while the I/O thread serves them, and pauses and captures the machine. */
#include <err.h>
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "../fuzz/kvm.h"
#include "jailed/vmm/bus.h"
#include "jailed/vmm/machine.h"
#include "lib/clock.h"
#include "lib/io.h"
#include "lib/poller.h"

#define DURATION (20 * SECOND)
#define DISK_BYTES MIB
#define QUEUE_SIZE 8
/* The first three are offsets into a device's own 64 KiB. */
#define AVAILABLE 0x1000
#define USED 0x2000
#define DATA 0x4000
#define AREA 0x10000

static _Atomic uint64_t exits;

_Noreturn void report_finding(const char *file, int line, const char *condition) {
    errx(EXIT_FAILURE, "%s:%d: not so: %s", file, line, condition);
}

/* All of a device's queues share one ring, which is always full of readings of the first block. */
static void lay_out_rings(void) {
    for (uint64_t area = 0; area < DEVICE_COUNT * AREA; area += AREA) {
        struct vring_desc *table = kvm_ram(area, AVAILABLE);
        table[0] = (struct vring_desc){area + DATA, 16, VRING_DESC_F_NEXT, 1};
        table[1] = (struct vring_desc){area + DATA + 4096, 4097, VRING_DESC_F_WRITE};
        ((struct vring_avail *)kvm_ram(area + AVAILABLE, USED))->idx = QUEUE_SIZE;
    }
}

/* As the kernel would, it reaches the run structure by its file. */
static int run_vcpu(int fd) {
    static _Thread_local unsigned step, device;
    const uint32_t area = device * AREA,
                   queue[][2] = {{VIRTIO_MMIO_QUEUE_NUM, QUEUE_SIZE},
                                 {VIRTIO_MMIO_QUEUE_DESC_LOW, area},
                                 {VIRTIO_MMIO_QUEUE_AVAIL_LOW, area + AVAILABLE},
                                 {VIRTIO_MMIO_QUEUE_USED_LOW, area + USED},
                                 {VIRTIO_MMIO_QUEUE_READY, 1},
                                 {VIRTIO_MMIO_QUEUE_SEL, (step / 6 + 1) % 3}};
    const uint32_t rest[][2] = {
        {VIRTIO_MMIO_DRIVER_FEATURES_SEL, 1},
        {VIRTIO_MMIO_DRIVER_FEATURES, 1},
        {VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK},
        {VIRTIO_MMIO_INTERRUPT_ACK, 1},
        {VIRTIO_MMIO_INTERRUPT_ACK, 1},
        {VIRTIO_MMIO_STATUS, 0}};
    struct kvm_run run;
    CHECK(read_all_at(fd, &run, sizeof run, 0) == 0);
    if (run.immediate_exit) {
        errno = EINTR;
        return -1;
    }
    const uint32_t *write = step < 18 ? queue[step % 6] : rest[step % 6];
    run = (struct kvm_run){
        .exit_reason = KVM_EXIT_MMIO,
        .mmio = {VIRTIO_BASE + device * VIRTIO_WINDOW + write[0], .len = 4, .is_write = true}};
    memcpy(run.mmio.data, &write[1], sizeof write[1]);
    size_t start = offsetof(struct kvm_run, exit_reason);
    CHECK(write_all_at(fd, (char *)&run + start, sizeof run - start, start) == 0);
    if (write[0] == VIRTIO_MMIO_INTERRUPT_ACK) {
        kvm_ring_doorbell(device);
        usleep(100);
    }
    step = (step + 1) % 24;
    device = step == 0 ? exits % DEVICE_COUNT : device;
    exits++;
    return 0;
}

static int make_disk(void) {
    int fd = memfd_create("disk", 0);
    CHECK(ftruncate(fd, DISK_BYTES) == 0);
    return fd;
}

static void call_guest(int listener) {
    struct sockaddr_un address;
    socklen_t size = sizeof address;
    AUTO_CLOSE int caller = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    if (connect(caller, (struct sockaddr *)&address, size) == 0)
        write_all(caller, "CONNECT 1\n", strlen("CONNECT 1\n"));
}

int main(void) {
    const struct vmm_request request = {.operation = VMM_RESTORE,
                                        .vcpus = VMM_VCPUS_MAX,
                                        .memory_bytes = VMM_MEMORY_MIB_MIN * MIB,
                                        .image_bytes = DISK_BYTES,
                                        .disk_bytes = DISK_BYTES};
    /* The VMM closes those that it is started with. */
    while (dup(STDIN_FILENO) < VMM_USERFAULT_FD) {
    }
    int fds[VMM_FD_RESTORE_COUNT] = {socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)};
    for (int i = VMM_FD_CONSOLE; i < VMM_FD_RESTORE_COUNT; i++)
        fds[i] = make_disk();
    CHECK(bind(fds[0], &(struct sockaddr){AF_UNIX}, sizeof(sa_family_t)) == 0 &&
          listen(fds[0], 8) == 0);
    CHECK(poller_init() == 0);
    kvm_run_vcpu = run_vcpu;
    pthread_mutex_lock(&bus_lock);
    machine_create(&request, fds);
    lay_out_rings();

    uint64_t pauses = 0;
    for (uint64_t end = monotonic_now() + DURATION; monotonic_now() < end; pauses++) {
        machine_pause();
        machine_capture_state(make_disk(), false);
        machine_resume(true);
        call_guest(fds[0]);
        for (int turn = 0; turn < 20; turn++) {
            pthread_mutex_unlock(&bus_lock);
            poller_wait(10);
            pthread_mutex_lock(&bus_lock);
            poller_dispatch();
        }
    }
    machine_pause();
    const struct vring_used *used = kvm_ram(DEVICE_DISK * AREA + USED, sizeof *used);
    CHECK(used->idx > 0);
    printf("%lu exits and %lu pauses\n", exits, pauses);
    return EXIT_SUCCESS;
}
