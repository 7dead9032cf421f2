#include <sys/param.h>
#include <sys/socket.h>

#include "driver.h"
#include "jailed/vmm/virtio/net.h"

#define HEADER sizeof(struct virtio_net_hdr_v1)
#define ROOM 1000

static struct net net;

/* Returns the far end of what stands for the tap. */
static int start(bool may_merge) {
    int ends[2];
    memset(&net, 0, sizeof net);
    assert_int_equal(poller_init(), 0);
    net_init(&net);
    driver_start(&net.device);
    net.device.registers.driver_features |= may_merge << VIRTIO_NET_F_MRG_RXBUF;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    assert_int_equal(net_attach(&net, ends[0]), 0);
    return ends[1];
}

static void a_packet_goes_out_whole_and_one_of_a_wrong_size_does_not(void **unused) {
    AUTO_CLOSE int tap = start(true);
    char packet[ROOM];
    random_fill(ram(DATA), 100);
    OFFER(NET_TRANSMIT, {DATA, HEADER});
    OFFER(NET_TRANSMIT, {DATA, NET_PACKET_MAX + 1});
    OFFER(NET_TRANSMIT, {DATA, 7}, {DATA + 7, 93});
    driver_notify();

    for (int i = 0; i < 3; i++)
        assert_int_equal(driver_take(NET_TRANSMIT), 0);
    assert_int_equal(read(tap, packet, sizeof packet), 100);
    assert_memory_equal(packet, ram(DATA), 100);
}

static void a_big_packet_waits_until_it_has_all_its_buffers(void **unused) {
    AUTO_CLOSE int tap = start(true);
    char packet[2 * ROOM + 1];
    random_fill(packet, sizeof packet);
    memset(packet, 0, HEADER);
    assert_int_equal(write(tap, packet, sizeof packet), sizeof packet);

    for (int i = 0; i < 3; i++) {
        assert_int_equal(driver_take(NET_RECEIVE), -1);
        OFFER(NET_RECEIVE, {DATA + i * ROOM, ROOM, true});
        driver_notify();
    }

    assert_int_equal(driver_take(NET_RECEIVE), ROOM);
    assert_int_equal(driver_take(NET_RECEIVE), ROOM);
    assert_int_equal(driver_take(NET_RECEIVE), 1);
    assert_int_equal(((struct virtio_net_hdr_v1 *)ram(DATA))->num_buffers, 3);
    assert_memory_equal(ram(DATA + HEADER), packet + HEADER, sizeof packet - HEADER);
}

static void packets_of_any_size_arrive_whole_however_many_buffers_wait(void **unused) {
    static char packet[NET_PACKET_MAX], received[NET_PACKET_MAX];
    const size_t room = 14000;
    AUTO_CLOSE int tap = start(true);
    net.device.registers.driver_features |=
        1 << VIRTIO_NET_F_GUEST_CSUM | 1 << VIRTIO_NET_F_GUEST_TSO4;
    for (size_t round = 0, offered = 0, taken = 0; round < 200; round++) {
        const size_t size = HEADER + random_below(sizeof packet - HEADER + 1);
        const uint16_t needed = DIVIDE_UP(size, room);
        for (size_t end = taken + needed + random_below(DRIVER_QUEUE_SIZE - needed + 1);
             offered < end; offered++)
            OFFER(NET_RECEIVE, {DATA + offered % DRIVER_QUEUE_SIZE * room, room, true});
        random_fill(packet, size);
        assert_int_equal(write(tap, packet, size), size);
        driver_notify();

        for (size_t done = 0; done < size; done += room) {
            assert_int_equal(driver_take(NET_RECEIVE), MIN(room, size - done));
            memcpy(received + done, ram(DATA + taken++ % DRIVER_QUEUE_SIZE * room),
                   MIN(room, size - done));
        }
        assert_int_equal(driver_take(NET_RECEIVE), -1);
        memcpy(packet + offsetof(struct virtio_net_hdr_v1, num_buffers), &needed, sizeof needed);
        assert_memory_equal(received, packet, size);
    }
}

static void a_packet_that_can_never_fit_holds_up_no_other(void **unused) {
    AUTO_CLOSE int tap = start(false);
    char packet[ROOM + 1] = {0};
    assert_int_equal(write(tap, packet, ROOM + 1), ROOM + 1);
    assert_int_equal(write(tap, packet, 60), 60);
    OFFER(NET_RECEIVE, {DATA, ROOM, true});
    driver_notify();

    assert_int_equal(driver_take(NET_RECEIVE), 60);
}

static void a_driver_gets_no_offload_that_it_has_not_agreed_to(void **unused) {
    AUTO_CLOSE int tap = start(false);
    const struct virtio_net_hdr_v1 headers[] = {{VIRTIO_NET_HDR_F_NEEDS_CSUM},
                                                {.gso_type = VIRTIO_NET_HDR_GSO_TCPV4},
                                                {VIRTIO_NET_HDR_F_DATA_VALID, .hdr_len = 3}};
    for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
        assert_int_equal(write(tap, &headers[i], HEADER), HEADER);
    OFFER(NET_RECEIVE, {DATA, ROOM, true});
    driver_notify();

    assert_memory_equal(ram(DATA), (&(struct virtio_net_hdr_v1){.hdr_len = 3, .num_buffers = 1}),
                        HEADER);
}

UNIT_TESTS(TEST(a_driver_gets_no_offload_that_it_has_not_agreed_to),
           TEST(a_packet_goes_out_whole_and_one_of_a_wrong_size_does_not),
           TEST(a_big_packet_waits_until_it_has_all_its_buffers),
           TEST(packets_of_any_size_arrive_whole_however_many_buffers_wait),
           TEST(a_packet_that_can_never_fit_holds_up_no_other))
