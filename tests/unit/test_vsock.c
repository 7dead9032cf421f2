#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "core/sandbox/folder.h"
#include "driver.h"
#include "jailed/vmm/virtio/vsock.h"
#include "lib/io.h"
#include "lib/random.h"
#include "lib/text.h"

#define PORT 5000
#define HEADER sizeof(struct virtio_vsock_hdr)
#define INBOX DATA
#define OUTBOX (2 * DATA)
#define ROOM 4096

static struct vsock vsock;
static struct virtio_vsock_hdr guest_header;
static char name[9];

static void guest_send(uint16_t operation, const void *data, uint32_t size) {
    guest_header.op = operation;
    guest_header.len = size;
    memcpy(mempcpy(ram(OUTBOX), &guest_header, HEADER), data, size);
    OFFER(VSOCK_TRANSMIT, {OUTBOX, HEADER + size});
    driver_notify();
    assert_int_equal(driver_take(VSOCK_TRANSMIT), 0);
}

/* The next packet, with its data after it, or one with no operation. It lasts until the next. */
static const struct virtio_vsock_hdr *guest_receive(void) {
    static union {
        struct virtio_vsock_hdr header;
        char bytes[HEADER + ROOM];
    } packet;
    driver_notify();
    driver_notify();
    packet.header.op = VIRTIO_VSOCK_OP_INVALID;
    if (driver_take(VSOCK_RECEIVE) >= 0) {
        memcpy(&packet, ram(INBOX), sizeof packet);
        OFFER(VSOCK_RECEIVE, {INBOX, sizeof packet, true});
    }
    return &packet.header;
}

static int host_call(const char *text) {
    int fd = folder_connect(name, "vsock", SOCK_STREAM);
    assert_int_equal(write_all(fd, text, strlen(text)), 0);
    return fd;
}

static void start(void) {
    random_id(name, sizeof name);
    mkdir("sandboxes", 0700);
    assert_int_equal(folder_create(name), 0);
    memset(&vsock, 0, sizeof vsock);
    assert_int_equal(poller_init(), 0);
    assert_int_equal(vsock_init(&vsock, folder_listen(name, "vsock", SOCK_STREAM)), 0);
    driver_start(&vsock.device);
    OFFER(VSOCK_RECEIVE, {INBOX, HEADER + ROOM, true});
    guest_header = (struct virtio_vsock_hdr){VSOCK_GUEST_CID, VSOCK_HOST_CID, PORT,
                                             .type = VIRTIO_VSOCK_TYPE_STREAM};
}

static void guest_knock(void) {
    guest_send(VIRTIO_VSOCK_OP_REQUEST, "", 0);
}

static void guest_accept(uint32_t capacity) {
    const struct virtio_vsock_hdr *call = guest_receive();
    assert_int_equal(call->op, VIRTIO_VSOCK_OP_REQUEST);
    assert_int_equal(call->dst_port, PORT);
    guest_header.dst_port = call->src_port;
    guest_header.buf_alloc = capacity;
    guest_send(VIRTIO_VSOCK_OP_RESPONSE, "", 0);
}

static int start_connected(const char *text, uint32_t capacity) {
    start();
    guest_knock();
    assert_int_equal(guest_receive()->op, VIRTIO_VSOCK_OP_RST);
    int host = host_call(text);
    guest_accept(capacity);
    return host;
}

static void a_call_waits_until_the_guest_listens(void **unused) {
    start();
    AUTO_CLOSE int host = host_call("CONNECT 5000\n");
    assert_int_equal(guest_receive()->op, VIRTIO_VSOCK_OP_INVALID);
    guest_knock();
    assert_int_equal(guest_receive()->op, VIRTIO_VSOCK_OP_REQUEST);
}

static void a_bad_greeting_is_hung_up_on(void **unused) {
    start();
    AUTO_CLOSE int host = host_call("CONNECT 9999999999\n");
    assert_int_equal(guest_receive()->op, VIRTIO_VSOCK_OP_INVALID);
    assert_int_equal(read(host, &(char){0}, 1), 0);
}

static void a_busy_stream_fills_buffers_of_any_shape_in_order(void **unused) {
    AUTO_CLOSE int host = start_connected("CONNECT 5000\n", UINT32_MAX);
    static char sent[100000], received[sizeof sent];
    random_fill(sent, sizeof sent);
    assert_int_equal(write_all(host, sent, sizeof sent), 0);
    driver_notify();
    assert_int_equal(driver_take(VSOCK_RECEIVE), HEADER + ROOM);
    memcpy(received, ram(INBOX + HEADER), ROOM);

    size_t done = ROOM;
    while (done < sizeof sent) {
        const uint64_t places[] = {HOLE_END, HOLE_END + DATA, HOLE_END + 2 * DATA};
        for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
            uint32_t cut = 1 + random_below(2 * HEADER);
            OFFER(VSOCK_RECEIVE, {places[i], cut, true},
                  {places[i] + cut, HEADER + random_below(ROOM), true});
        }
        driver_notify();
        for (size_t i = 0; i < ARRAY_SIZE(places) && done < sizeof sent; i++) {
            const struct virtio_vsock_hdr *packet = ram(places[i]);
            assert_int_equal(driver_take(VSOCK_RECEIVE), HEADER + packet->len);
            memcpy(received + done, packet + 1, packet->len);
            done += packet->len;
        }
    }
    assert_int_equal(driver_take(VSOCK_RECEIVE), -1);
    assert_memory_equal(received, sent, sizeof sent);
}

static void the_host_sends_no_more_than_the_guest_has_room_for(void **unused) {
    int host = start_connected("CONNECT 5000\nhello world", 5);
    const struct virtio_vsock_hdr *packet = guest_receive();
    assert_int_equal(packet->len, 5);
    assert_memory_equal(packet + 1, "hello", 5);
    close(host);
    assert_int_equal(guest_receive()->op, VIRTIO_VSOCK_OP_INVALID);

    guest_header.fwd_cnt = 5;
    guest_header.buf_alloc = UINT32_MAX;
    guest_send(VIRTIO_VSOCK_OP_CREDIT_UPDATE, "", 0);
    assert_memory_equal(guest_receive() + 1, " world", 6);
    assert_int_equal(guest_receive()->op, VIRTIO_VSOCK_OP_RST);
}

static void a_slow_host_gets_every_byte_before_the_end(void **unused) {
    static uint8_t sent[4 * MIB], received[sizeof sent + 1];
    AUTO_CLOSE int host = start_connected("CONNECT 5000\n", ROOM);
    random_fill(sent, sizeof sent);

    size_t written = 0, taken = 0, credited = 0;
    for (ssize_t count = -1; count != 0; taken += MAX(count, 0)) {
        size_t wanted = 1 + random_below(VSOCK_PACKET_MAX);
        size_t size =
            MIN(MIN(wanted, sizeof sent - written), VSOCK_BUFFER_BYTES - (written - credited));
        guest_send(written < sizeof sent ? VIRTIO_VSOCK_OP_RW : VIRTIO_VSOCK_OP_SHUTDOWN,
                   sent + written, size);
        written += size;
        const struct virtio_vsock_hdr *packet = guest_receive();
        credited = packet->op == VIRTIO_VSOCK_OP_CREDIT_UPDATE ? packet->fwd_cnt : credited;
        count = read(host, received + taken, 1 + random_below(MIN(sizeof received - taken, 20000)));
    }
    assert_int_equal(taken, sizeof sent);
    assert_memory_equal(received, sent, sizeof sent);
}

static void a_guest_that_ignores_its_credit_is_reset(void **unused) {
    static const uint8_t flood[VSOCK_PACKET_MAX];
    AUTO_CLOSE int host = start_connected("CONNECT 5000\n", ROOM);
    int sent = 0, taken = 0;
    for (size_t ahead = 0; ahead < 256 * KIB; ahead = sent - taken) {
        int size = MIN(256 * KIB - ahead, sizeof flood);
        guest_send(VIRTIO_VSOCK_OP_RW, flood, size);
        assert_int_not_equal(guest_receive()->op, VIRTIO_VSOCK_OP_RST);
        assert_int_equal(ioctl(host, FIONREAD, &taken), 0);
        sent += size;
    }
    guest_send(VIRTIO_VSOCK_OP_RW, flood, 1);
    assert_int_equal(guest_receive()->op, VIRTIO_VSOCK_OP_RST);
}

static void a_packet_of_over_64_kib_is_dropped(void **unused) {
    static uint8_t data[64 * KIB + 1];
    AUTO_CLOSE int host = start_connected("CONNECT 5000\n", ROOM);
    guest_send(VIRTIO_VSOCK_OP_RW, data, 64 * KIB + 1);
    guest_send(VIRTIO_VSOCK_OP_RW, data, 64 * KIB);
    assert_int_equal(read(host, data, sizeof data), 64 * KIB);
    assert_int_equal(read(host, data, sizeof data), -1);
}

static void a_packet_shorter_than_it_claims_is_dropped(void **unused) {
    AUTO_CLOSE int host = start_connected("CONNECT 5000\n", ROOM);
    guest_header.op = VIRTIO_VSOCK_OP_RW;
    guest_header.len = 100;
    memcpy(ram(OUTBOX), &guest_header, HEADER);
    OFFER(VSOCK_TRANSMIT, {OUTBOX, HEADER + 99});
    OFFER(VSOCK_TRANSMIT, {OUTBOX, HEADER - 1});
    driver_notify();
    assert_int_equal(read(host, &(char){0}, 1), -1);
    assert_false(driver_sees_failure());
}

static void after_a_restore_calls_wait_until_the_guest_has_reset(void **unused) {
    start();
    OFFER(VSOCK_EVENT, {OUTBOX, sizeof(struct virtio_vsock_event), true});
    virtio_resume(&vsock.device);
    assert_int_equal(driver_take(VSOCK_EVENT), sizeof(struct virtio_vsock_event));

    AUTO_CLOSE int host = host_call("CONNECT 5000\n");
    assert_int_equal(guest_receive()->op, VIRTIO_VSOCK_OP_INVALID);
    OFFER(VSOCK_EVENT, {OUTBOX, sizeof(struct virtio_vsock_event), true});
    guest_accept(ROOM);
}

static void a_restored_device_calls_from_ports_that_the_guest_has_not_seen(void **unused) {
    struct state state;
    AUTO_CLOSE int first = start_connected("CONNECT 5000\n", ROOM),
                   saved = make_file("state", "", 0);
    uint32_t earlier = guest_header.dst_port;
    for (int is_loading = 0; is_loading < 2; is_loading++) {
        if (is_loading)
            start();
        state_begin(&state, saved, is_loading);
        vsock.device.type->state(&vsock.device, &state);
        assert_int_equal(state_end(&state), 0);
    }

    guest_knock();
    guest_receive();
    AUTO_CLOSE int second = host_call("CONNECT 5000\n");
    guest_accept(ROOM);
    assert_int_not_equal(guest_header.dst_port, earlier);
}

static void a_call_past_the_last_stream_is_hung_up_on(void **unused) {
    int calls[1024 + 1];
    char byte;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){4096, 4096}), 0);
    start();
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        calls[i] = host_call("");
        driver_notify();
    }
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        assert_int_equal(recv(calls[i], &byte, 1, MSG_DONTWAIT), i < 1024 ? -1 : 0);
        close(calls[i]);
    }
}

UNIT_TESTS(TEST(a_restored_device_calls_from_ports_that_the_guest_has_not_seen),
           TEST(a_call_waits_until_the_guest_listens), TEST(a_bad_greeting_is_hung_up_on),
           TEST(a_busy_stream_fills_buffers_of_any_shape_in_order),
           TEST(the_host_sends_no_more_than_the_guest_has_room_for),
           TEST(a_slow_host_gets_every_byte_before_the_end),
           TEST(a_guest_that_ignores_its_credit_is_reset), TEST(a_packet_of_over_64_kib_is_dropped),
           TEST(a_packet_shorter_than_it_claims_is_dropped),
           TEST(after_a_restore_calls_wait_until_the_guest_has_reset),
           TEST(a_call_past_the_last_stream_is_hung_up_on))
