/* One way to break each rule of the devices. test_unruly_guests.py has what must come of each. */
#include <linux/virtio_blk.h>
#include <linux/virtio_vsock.h>

#include "machine.h"

#define WRITE VRING_DESC_F_WRITE
#define NEXT VRING_DESC_F_NEXT
#define RECEIVE 0
#define TRANSMIT 1

static volatile struct virtio_vsock_hdr sent, received;

static void say_outcome(unsigned queue) {
    if (await_use(queue)) {
        say("used ");
        say_number(last_result(queue));
    } else {
        say("needs a reset");
    }
}

/* Each of these has the entropy device, just started. */
static void offer_one(uint64_t address, uint32_t size, uint16_t flags) {
    describe(0, 0, address, size, flags);
    offer(0, 0);
    say_outcome(0);
}

static void head(void) {
    offer(0, RING_SIZE);
    say_outcome(0);
}

static void offer_leading_to(uint16_t next) {
    describe(0, 0, SPARE, 1, WRITE | NEXT);
    rings[0].table[0].next = next;
    offer(0, 0);
    say_outcome(0);
}

static void next(void) {
    offer_leading_to(RING_SIZE);
}

static void loop(void) {
    offer_leading_to(0);
}

static void chain_length(void) {
    for (unsigned i = 1; i <= 64; i++)
        describe(0, i, SPARE, 1, WRITE | (i < 64 ? NEXT : 0));
    offer_leading_to(1);
}

static void chain_bytes(void) {
    describe(0, 1, 0, RAM_END, WRITE);
    offer_leading_to(1);
}

static void indirect(void) {
    offer_one(SPARE, sizeof(struct vring_desc), VRING_DESC_F_INDIRECT);
}

static void available_index(void) {
    rings[0].offered = RING_SIZE;
    offer_one(SPARE, 1, WRITE);
}

static void past_ram(void) {
    offer_one(RAM_END - 1, 2, WRITE);
}

static void wrapping_range(void) {
    offer_one(UINT64_MAX, 2, WRITE);
}

static void queue_size(void) {
    start_device(RNG, 3);
    offer_one(SPARE, 1, WRITE);
}

static void frozen_queue(void) {
    *device_register(VIRTIO_MMIO_QUEUE_SEL) = 0;
    *device_register(VIRTIO_MMIO_QUEUE_NUM) = 0;
    *device_register(VIRTIO_MMIO_QUEUE_USED_HIGH) = UINT32_MAX;
    offer_one(SPARE, 1, WRITE);
}

static void much_entropy(void) {
    offer_one(SPARE, 64 * MIB, WRITE);
}

static volatile uint8_t *describe_reading(uint64_t sector, uint32_t header_size, uint32_t size) {
    static volatile struct virtio_blk_outhdr header;
    static volatile uint8_t status;
    header.sector = sector;
    start_device(DISK, RING_SIZE);
    describe(0, 0, (uintptr_t)&header, header_size, NEXT);
    describe(0, 1, SPARE, size, WRITE | NEXT);
    describe(0, 2, (uintptr_t)&status, 1, WRITE);
    return &status;
}

static void sector_overflow(void) {
    volatile uint8_t *status = describe_reading((uint64_t)1 << 55, 16, 4096);
    offer(0, 0);
    say(await_use(0) && *status == VIRTIO_BLK_S_IOERR ? "an error" : "no error");
}

static void short_request(void) {
    describe_reading(0, 15, 4096);
    offer(0, 0);
    say_outcome(0);
}

static void reset_in_flight(void) {
    volatile uint8_t *status = describe_reading(0, 16, MIB);
    for (int i = 0; i < RING_SIZE; i++)
        offer(0, 0);
    while (rings[0].used == 0) {
    }
    *device_register(VIRTIO_MMIO_STATUS) = 0;
    *status = UINT8_MAX;
    for (int i = 0; i < 2000; i++)
        (void)*device_register(VIRTIO_MMIO_STATUS);
    say(*status == UINT8_MAX ? "untouched" : "written after the reset");
}

static void send_scrap(enum device device) {
    start_device(device, RING_SIZE);
    describe(TRANSMIT, 0, SPARE, 3, 0);
    offer(TRANSMIT, 0);
    say_outcome(TRANSMIT);
}

static void short_frame(void) {
    send_scrap(NET);
}

static void short_packet(void) {
    send_scrap(VSOCK);
}

static void send_packet(uint16_t operation, uint32_t size) {
    sent.src_cid = 3;
    sent.dst_cid = 2;
    sent.type = VIRTIO_VSOCK_TYPE_STREAM;
    sent.op = operation;
    sent.len = size;
    describe(TRANSMIT, 0, (uintptr_t)&sent, sizeof sent, NEXT);
    describe(TRANSMIT, 1, SPARE, size, 0);
    offer(TRANSMIT, 0);
    await_use(TRANSMIT);
}

static uint16_t receive_packet(void) {
    describe(RECEIVE, 0, (uintptr_t)&received, sizeof received, WRITE | NEXT);
    describe(RECEIVE, 1, SPARE, MIB, WRITE);
    offer(RECEIVE, 0);
    await_use(RECEIVE);
    return received.op;
}

/* The core's first call is on its way. */
static void accept_call(uint32_t capacity, uint32_t consumed) {
    start_device(VSOCK, RING_SIZE);
    send_packet(VIRTIO_VSOCK_OP_RST, 0);
    receive_packet();
    sent.src_port = received.dst_port;
    sent.dst_port = received.src_port;
    sent.buf_alloc = capacity;
    sent.fwd_cnt = consumed;
    send_packet(VIRTIO_VSOCK_OP_RESPONSE, 0);
}

/* It claims all but 10 bytes of 4 GiB to be in flight. */
static void wrapping_credit(void) {
    accept_call(UINT32_MAX, 11);
    receive_packet();
    say_number(received.len);
    say(" bytes");
}

static void large_packet(void) {
    accept_call(0, 0);
    send_packet(VIRTIO_VSOCK_OP_RW, 64 * KIB + 1);
    send_packet(VIRTIO_VSOCK_OP_CREDIT_REQUEST, 0);
    say(receive_packet() == VIRTIO_VSOCK_OP_CREDIT_UPDATE && received.fwd_cnt == 0 ? "dropped"
                                                                                   : "taken");
}

static void many_connections(void) {
    start_device(VSOCK, RING_SIZE);
    sent.dst_port = 5000;
    describe(TRANSMIT, 0, (uintptr_t)&sent, sizeof sent, 0);
    for (sent.src_port = 1; sent.src_port <= 32; sent.src_port++) {
        send_packet(VIRTIO_VSOCK_OP_REQUEST, 0);
        for (int i = 0; i < RING_SIZE - 1; i++)
            offer(TRANSMIT, 0);
        await_use(TRANSMIT);
    }
    while (receive_packet() == VIRTIO_VSOCK_OP_REQUEST) {
    }
    say(received.op == VIRTIO_VSOCK_OP_RST ? "refused" : "accepted");
}

/* The host has bytes to give, and is never let. */
static void blocked_stream(void) {
    accept_call(0, 0);
    say("halted\n");
    __asm__ volatile("cli; hlt");
}

static void serial_flood(void) {
    for (int i = 0; i < 20; i++) {
        uint64_t start = SPARE, count = 4096;
        __asm__ volatile("rep outsb" : "+S"(start), "+c"(count) : "d"(SERIAL_PORT));
    }
    say("\nflooded");
}

static void no_device(void) {
    write_port(0x1234, 1);
    *device_register(20 * VIRTIO_WINDOW) = 1;
    say_number(*device_register(20 * VIRTIO_WINDOW));
}

static void triple_fault(void) {
    __asm__ volatile("lidt %0; ud2" : : "m"((const char[10]){0}));
}

#define RULE(name) \
    { #name, name }

static bool is_same(const char *one, const char *other) {
    while (*one && *one == *other)
        one++, other++;
    return *one == *other;
}

void misbehave(const char *rule) {
    static const struct {
        const char *name;
        void (*act)(void);
    } rules[] = {
        RULE(head),
        RULE(next),
        RULE(loop),
        RULE(chain_length),
        RULE(chain_bytes),
        RULE(indirect),
        RULE(available_index),
        RULE(past_ram),
        RULE(wrapping_range),
        RULE(queue_size),
        RULE(frozen_queue),
        RULE(much_entropy),
        RULE(sector_overflow),
        RULE(short_request),
        RULE(reset_in_flight),
        RULE(short_frame),
        RULE(short_packet),
        RULE(wrapping_credit),
        RULE(large_packet),
        RULE(many_connections),
        RULE(blocked_stream),
        RULE(serial_flood),
        RULE(no_device),
        RULE(triple_fault),
    };
    start_device(RNG, RING_SIZE);
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        if (is_same(rules[i].name, rule))
            rules[i].act();
}
