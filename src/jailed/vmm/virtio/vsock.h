/* The socket device (virtio 1.2, section 5.10), without vhost.
 *
 * The host connects to a unix socket and writes "CONNECT port\n". From then on that socket is a
 * stream to the port in the guest, and closes if the guest refuses. The guest cannot call out:
 * it is refused, and its first attempt only tells the device that it now listens. Calls made while
 * it boots wait for that. */
#pragma once

#include "jailed/vmm/virtio/device.h"
#include "jailed/vmm/virtio/vsock_stream.h"

#define VSOCK_STREAMS_MAX 1024
#define VSOCK_HOST_CID 2
#define VSOCK_GUEST_CID 3

enum vsock_queue {
    VSOCK_RECEIVE,
    VSOCK_TRANSMIT,
    VSOCK_EVENT,
    VSOCK_QUEUE_COUNT,
};

struct vsock_slot {
    struct vsock_stream stream;
    struct vsock *vsock;
};

struct vsock {
    struct virtio_device device;
    struct virtio_vsock_config config;
    struct watch listener;
    uint32_t streams_opened;
    bool guest_listens;

    /* After a restore the guest drops all its connections, so new ones wait until it has. */
    bool awaiting_reset;
    uint16_t events_offered;

    /* Resets owed for packets that belong to no stream. Past this many, none is sent. */
    struct {
        uint32_t host_port, guest_port;
    } strays[16];
    unsigned stray_count;

    /* Never freed, since a vCPU can reset the device while the I/O thread holds an event. */
    unsigned slots_used, next_turn;
    struct vsock_slot slots[VSOCK_STREAMS_MAX];
};

/* `listener` does not block. */
int vsock_init(struct vsock *vsock, int listener);
