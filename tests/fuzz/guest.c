#include "guest.h"

#include <fcntl.h>
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <sys/socket.h>

#include "jailed/vmm/bus.h"
#include "jailed/vmm/exits.h"
#include "jailed/vmm/machine.h"
#include "jailed/vmm/virtio/vsock.h"
#include "kvm.h"
#include "lib/clock.h"
#include "machine.h"

/* Each queue's three areas lie at fixed places from here on. Buffers go below. */
#define RINGS (512 * KIB)
#define AVAILABLE_OFFSET (4 * KIB)
#define USED_OFFSET (5 * KIB)
#define RING_BYTES (8 * KIB)
#define STREAMS 4

static int streams[STREAMS] = {-1, -1, -1, -1}, tap = -1;
static uint32_t queue_sizes[DEVICE_COUNT];
static uint16_t next_descriptors[DEVICE_COUNT][DEVICE_QUEUES_MAX];
static bool has_captured;
static char filler[128 * KIB];

/* Mostly in the first MiB, and otherwise close to an edge. */
static uint64_t take_address(struct input *input) {
    static const uint64_t edges[] = {0, 128 * MIB, MEMORY_HOLE_START, MEMORY_HOLE_END,
                                     MEMORY_HOLE_END + 4 * MIB};
    uint64_t number = take_number(input, 3), place = number >> 20;
    return place < ARRAY_SIZE(edges) ? edges[place] + (int16_t)number : number % MIB;
}

static uint32_t take_length(struct input *input) {
    uint32_t number = take_number(input, 2);
    return number < 0xf000 ? number : (number & 0x7f) << (number >> 7 & 0x1f);
}

static void poke(uint64_t address, const void *data, size_t size) {
    void *target = kvm_ram(address, size);
    if (target)
        memcpy(target, data, size);
}

static void access_memory(uint64_t address, unsigned size, bool is_write, uint64_t value) {
    struct kvm_run run = {.exit_reason = KVM_EXIT_MMIO,
                          .mmio = {address, .len = size, .is_write = is_write}};
    memcpy(run.mmio.data, &value, sizeof value);
    exit_serve(&run);
}

static void set_register(unsigned device, unsigned offset, uint32_t value) {
    access_memory(VIRTIO_BASE + device * VIRTIO_WINDOW + offset, sizeof value, true, value);
}

static uint64_t ring_of(unsigned device, unsigned queue) {
    return RINGS + (device * DEVICE_QUEUES_MAX + queue) * RING_BYTES;
}

void guest_start_device(unsigned device, uint32_t features, uint32_t queue_size) {
    queue_sizes[device] = queue_size;
    set_register(device, VIRTIO_MMIO_STATUS, 0);
    for (unsigned page = 0; page < 2; page++) {
        set_register(device, VIRTIO_MMIO_DRIVER_FEATURES_SEL, page);
        set_register(device, VIRTIO_MMIO_DRIVER_FEATURES, page ?: features);
    }
    for (unsigned queue = 0; queue < DEVICE_QUEUES_MAX; queue++) {
        uint64_t ring = ring_of(device, queue);
        set_register(device, VIRTIO_MMIO_QUEUE_SEL, queue);
        set_register(device, VIRTIO_MMIO_QUEUE_NUM, queue_size);
        set_register(device, VIRTIO_MMIO_QUEUE_DESC_LOW, ring);
        set_register(device, VIRTIO_MMIO_QUEUE_AVAIL_LOW, ring + AVAILABLE_OFFSET);
        set_register(device, VIRTIO_MMIO_QUEUE_USED_LOW, ring + USED_OFFSET);
        set_register(device, VIRTIO_MMIO_QUEUE_READY, 1);
    }
    set_register(device, VIRTIO_MMIO_STATUS,
                 VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK);
}

static void start(struct input *input) {
    unsigned device = take_number(input, 1) % DEVICE_COUNT;
    uint32_t features = take_number(input, 4);
    guest_start_device(device, features, take_number(input, 2));
}

static void touch_register(struct input *input) {
    uint64_t address = VIRTIO_BASE + take_number(input, 2), form = take_number(input, 1);
    access_memory(address, form % 8 + 1, form & 8, take_number(input, form % 8 + 1));
}

/* The data of a string instruction lies in the page after the run structure. */
static void touch_port(struct input *input) {
    static struct {
        struct kvm_run run;
        char data[4096];
    } page = {.run = {.exit_reason = KVM_EXIT_IO, .io.data_offset = sizeof page.run}};
    uint64_t form = take_number(input, 1);
    page.run.io.direction = form & 1;
    page.run.io.size = 1 << (form >> 1) % 3;
    page.run.io.port = take_number(input, 2);
    page.run.io.count = take_number(input, 1) + 1;
    memset(page.data, (int)take_number(input, 1), page.run.io.size * page.run.io.count);
    exit_serve(&page.run);
}

static void leave_otherwise(struct input *input) {
    exit_serve(&(struct kvm_run){.exit_reason = take_number(input, 1)});
}

static void write_memory(struct input *input) {
    uint64_t address = take_address(input);
    struct input bytes = take_bytes(input, take_number(input, 1));
    poke(address, bytes.data, bytes.size);
}

/* One chain, perhaps many times over. */
static void offer(struct input *input) {
    unsigned device = take_number(input, 1) % DEVICE_COUNT;
    unsigned queue = take_number(input, 1) % DEVICE_QUEUES_MAX;
    unsigned size = MAX(MIN(queue_sizes[device], QUEUE_SIZE_MAX), 1);
    struct vring_desc *table = kvm_ram(ring_of(device, queue), AVAILABLE_OFFSET);
    struct vring_avail *available = kvm_ram(ring_of(device, queue) + AVAILABLE_OFFSET, KIB);
    uint16_t *next = &next_descriptors[device][queue];
    for (unsigned times = take_number(input, 1); times > 0; times--)
        available->ring[available->idx++ % size] = *next % size;
    for (bool goes_on = true; goes_on;) {
        struct vring_desc *descriptor = &table[(*next)++ % size];
        descriptor->addr = take_address(input);
        descriptor->len = take_length(input);
        descriptor->flags = take_number(input, 1);
        descriptor->next = *next % size;
        goes_on = descriptor->flags & VRING_DESC_F_NEXT;
    }
}

static void notify(struct input *input) {
    kvm_ring_doorbell(take_number(input, 1) % DEVICE_COUNT);
    machine_turn();
}

/* Writes the header of an answer to a vsock packet, whose ports no input could know. */
static void answer_packet(struct input *input) {
    struct virtio_vsock_hdr given = {0};
    const void *source = kvm_ram(take_address(input), sizeof given);
    if (source)
        memcpy(&given, source, sizeof given);
    struct virtio_vsock_hdr answer = {VSOCK_GUEST_CID, VSOCK_HOST_CID, given.dst_port,
                                      given.src_port, .type = VIRTIO_VSOCK_TYPE_STREAM};
    answer.op = take_number(input, 1);
    answer.len = take_length(input);
    answer.buf_alloc = take_length(input);
    answer.fwd_cnt = take_length(input);
    poke(take_address(input), &answer, sizeof answer);
}

static int *take_stream(struct input *input) {
    return &streams[take_number(input, 1) % STREAMS];
}

static void host_connect(struct input *input) {
    int *stream = take_stream(input);
    close_fd(stream);
    *stream = connect_to(TEST_VSOCK, SOCK_STREAM);
    machine_turn();
}

/* Bytes of the input's, and then filler. */
static void send_some(int socket, struct input *input) {
    struct input start = take_bytes(input, take_number(input, 1));
    size_t more = take_length(input);
    struct iovec parts[] = {{(char *)start.data, start.size}, {filler, MIN(more, sizeof filler)}};
    sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_DONTWAIT);
    machine_turn();
}

static void host_send(struct input *input) {
    send_some(*take_stream(input), input);
}

static void host_read(struct input *input) {
    read_pending(*take_stream(input), NULL);
    read_pending(tap, NULL);
    machine_turn();
}

static void host_close(struct input *input) {
    close_fd(take_stream(input));
    machine_turn();
}

static void tap_attach(struct input *input) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends) == 0);
    close_fd(&tap);
    tap = ends[0];
    bus_attach_tap(ends[1]);
}

static void tap_send(struct input *input) {
    send_some(tap, input);
}

static void limit_disk(struct input *input) {
    uint64_t bytes = take_length(input);
    bus_limit_disk(&(struct disk_rate){bytes + 1, take_number(input, 1) + 1});
    time_skipped += take_number(input, 1) * SECOND;
}

static void attach_volume(struct input *input) {
    bus_attach_volumes(&(int){open("image", O_RDONLY)}, 1, VMM_FLAG_MAP_VOLUME(0));
}

/* It is slow, so it must be asked for in earnest. */
static void capture(struct input *input) {
    int ends[2];
    if (has_captured || take_number(input, 1) != 'C')
        return;
    has_captured = true;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    machine_pause();
    machine_capture_state(make_file("captured", "", 0), false);
    machine_capture_runs(ends[0], false);
    machine_resume(true);
    close(ends[1]);
}

void guest_play(struct input *input) {
    static void (*const moves[])(struct input *) = {
        start,      touch_register, touch_port,   leave_otherwise, write_memory, offer,
        notify,     answer_packet,  host_connect, host_send,       host_read,    host_close,
        tap_attach, tap_send,       limit_disk,   attach_volume,   capture};
    while (input->size > 0)
        moves[take_number(input, 1) % ARRAY_SIZE(moves)](input);
}

void guest_reset(void) {
    for (unsigned i = 0; i < STREAMS; i++)
        close_fd(&streams[i]);
    for (unsigned device = 0; device < DEVICE_COUNT; device++)
        set_register(device, VIRTIO_MMIO_STATUS, 0);
    machine_turn();
    close_fd(&tap);
    bus_limit_disk(&(struct disk_rate){0});
    time_skipped += DAY;
    has_captured = false;
    memset(queue_sizes, 0, sizeof queue_sizes);
    memset(next_descriptors, 0, sizeof next_descriptors);
    kvm_clear_ram();
}
