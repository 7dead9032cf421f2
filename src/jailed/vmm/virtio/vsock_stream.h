/* One vsock connection: a unix socket on the host, joined to a stream socket in the guest, with
 * the credit rules of virtio 1.2, section 5.10.6.3. It knows packets, but nothing of queues. */
#pragma once

#include <linux/virtio_vsock.h>

#include "jailed/vmm/virtio/queue.h"
#include "lib/poller.h"

#define VSOCK_PACKET_MAX (64 * KIB)
/* What the guest may send ahead of the host's reading. The guest's own figure sizes nothing. */
#define VSOCK_BUFFER_BYTES (256 * KIB)

enum stream_phase {
    STREAM_FREE,
    STREAM_GREETING,   /* waiting for the host's "CONNECT port\n" */
    STREAM_CALLING,    /* the request is yet to be sent */
    STREAM_RINGING,    /* waiting for the guest's response */
    STREAM_OPEN,       /* bytes flow both ways */
    STREAM_FLUSHING,   /* the guest is done, and the host has more to read */
    STREAM_HANGING_UP, /* the host's socket is closed, and the reset is yet to be sent */
};

struct vsock_stream {
    enum stream_phase phase;
    struct watch socket; /* edge-triggered, hence the next two */
    bool readable, hung_up;
    bool is_busy; /* its last reading filled all the room that it had */
    uint32_t host_port, guest_port;

    /* Counts of bytes, which wrap. */
    uint32_t sent, guest_consumed, guest_capacity;
    uint32_t received, forwarded, announced;
    bool credit_requested;
    uint8_t *backlog; /* a ring for received bytes not yet forwarded, mapped on first need */
};

/* Takes over the socket. `ready` must pass its events on to stream_on_socket. */
void stream_open(struct vsock_stream *stream, int socket, uint32_t host_port,
                 void (*ready)(struct watch *watch, uint32_t events));
void stream_free(struct vsock_stream *stream);
void stream_on_socket(struct vsock_stream *stream, uint32_t events);

/* Takes a packet from the guest. `payload` has exactly header->len bytes. */
void stream_receive(struct vsock_stream *stream, const struct virtio_vsock_hdr *header,
                    const struct scatter *payload);

bool stream_has_packet(const struct vsock_stream *stream);
/* Makes the next packet for the guest, with its data in `room`, which is not empty. Returns false
 * if there turned out to be none. */
bool stream_make_packet(struct vsock_stream *stream, const struct scatter *room,
                        struct virtio_vsock_hdr *header);
