#include "jailed/vmm/virtio/vsock.h"

#include <linux/virtio_ids.h>
#include <sys/socket.h>
#include <unistd.h>

/* A host port names its slot in its low bits, and stays clear of the reserved port numbers. */
#define HOST_PORT_BASE (1u << 30)
/* Linux offers buffers of 4 KiB, so one reading of a busy stream fills several. */
#define BUFFERS_AT_ONCE 16
#define HEADER_BYTES sizeof(struct virtio_vsock_hdr)

static struct vsock *vsock_of(struct virtio_device *device) {
    return CONTAINER_OF(device, struct vsock, device);
}

static struct vsock_stream *find_stream(struct vsock *vsock,
                                        const struct virtio_vsock_hdr *header) {
    struct vsock_stream *stream = &vsock->slots[header->dst_port % VSOCK_STREAMS_MAX].stream;
    bool matches = stream->phase != STREAM_FREE && stream->host_port == header->dst_port &&
                   stream->guest_port == header->src_port;
    return matches && header->type == VIRTIO_VSOCK_TYPE_STREAM ? stream : NULL;
}

static void take_packet(struct vsock *vsock, const struct scatter *packet) {
    struct virtio_vsock_hdr header;
    if (scatter_read(packet, 0, &header, sizeof header) < sizeof header ||
        header.len > VSOCK_PACKET_MAX || header.len > packet->size - sizeof header ||
        header.src_cid != VSOCK_GUEST_CID || header.dst_cid != VSOCK_HOST_CID)
        return;

    vsock->guest_listens = true;
    struct vsock_stream *stream = find_stream(vsock, &header);
    if (stream) {
        struct scatter payload;
        scatter_slice(packet, sizeof header, header.len, &payload);
        stream_receive(stream, &header, &payload);
    } else if (header.op != VIRTIO_VSOCK_OP_RST && vsock->stray_count < ARRAY_SIZE(vsock->strays)) {
        vsock->strays[vsock->stray_count].host_port = header.dst_port;
        vsock->strays[vsock->stray_count++].guest_port = header.src_port;
    }
}

/* Streams take turns, so that a bulk transfer cannot starve the rest. */
static struct vsock_stream *next_sender(struct vsock *vsock) {
    for (unsigned i = 0; i < vsock->slots_used; i++) {
        struct vsock_stream *stream = &vsock->slots[vsock->next_turn++ % vsock->slots_used].stream;
        if (stream_has_packet(stream))
            return stream;
    }
    return NULL;
}

/* Empty buffers, each for one packet. */
struct batch {
    struct used_chain chains[BUFFERS_AT_ONCE]; /* with their whole sizes, until they are filled */
    unsigned count;
    struct scatter whole, room; /* with the places for their headers, and without */
};

static bool take_buffers(struct virtio_device *device, unsigned wanted, struct batch *batch) {
    struct chain chain;
    while (batch->count < wanted && virtio_pop(device, VSOCK_RECEIVE, &chain)) {
        if (chain.writable.size <= HEADER_BYTES) {
            virtio_fail(device);
            break;
        }
        if (batch->whole.count + chain.writable.count > CHAIN_PARTS_MAX) {
            virtqueue_unpop(&device->registers.queues[VSOCK_RECEIVE]);
            break;
        }
        scatter_append(&batch->whole, &chain.writable, 0, SIZE_MAX);
        scatter_append(&batch->room, &chain.writable, HEADER_BYTES, SIZE_MAX);
        batch->chains[batch->count++] = (struct used_chain){chain.head, chain.writable.size};
    }
    return batch->count > 0 && virtio_is_running(device);
}

/* The data is in their room already. Returns how many buffers it takes. */
static unsigned write_headers(struct batch *batch, struct virtio_vsock_hdr header) {
    unsigned count = 0;
    for (size_t offset = 0, left = header.len; count == 0 || left > 0; left -= header.len) {
        struct used_chain *chain = &batch->chains[count++];
        header.len = MIN(left, chain->written - HEADER_BYTES);
        scatter_write(&batch->whole, offset, &header, HEADER_BYTES);
        offset += chain->written;
        chain->written = HEADER_BYTES + header.len;
    }
    return count;
}

/* Returns false once there is nothing to send, or no buffer to send it in. */
static bool give_packets(struct vsock *vsock) {
    struct vsock_stream *stream = next_sender(vsock);
    if (!stream && vsock->stray_count == 0)
        return false;
    struct batch batch = {0};
    if (!take_buffers(&vsock->device, stream && stream->is_busy ? BUFFERS_AT_ONCE : 1, &batch))
        return false;

    struct virtio_vsock_hdr header = {
        .src_cid = VSOCK_HOST_CID,
        .dst_cid = VSOCK_GUEST_CID,
        .type = VIRTIO_VSOCK_TYPE_STREAM,
    };
    if (!stream) {
        header.op = VIRTIO_VSOCK_OP_RST;
        header.src_port = vsock->strays[--vsock->stray_count].host_port;
        header.dst_port = vsock->strays[vsock->stray_count].guest_port;
    }
    struct virtqueue *queue = &vsock->device.registers.queues[VSOCK_RECEIVE];
    bool has_packet = !stream || stream_make_packet(stream, &batch.room, &header);
    unsigned filled = has_packet ? write_headers(&batch, header) : 0;
    for (unsigned i = filled; i < batch.count; i++)
        virtqueue_unpop(queue);
    virtqueue_push_all(queue, vsock->device.memory, batch.chains, filled);
    return true;
}

static uint16_t events_offered(struct vsock *vsock) {
    return virtqueue_offered(&vsock->device.registers.queues[VSOCK_EVENT], vsock->device.memory);
}

static void process(struct virtio_device *device) {
    struct vsock *vsock = vsock_of(device);
    /* One ring's worth: whatever the guest adds meanwhile comes with a notification. */
    struct chain chain;
    for (unsigned i = 0; i < QUEUE_SIZE_MAX && virtio_pop(device, VSOCK_TRANSMIT, &chain); i++) {
        take_packet(vsock, &chain.readable);
        virtio_push(device, VSOCK_TRANSMIT, chain.head, 0);
    }

    /* The driver offers the event's buffer again once it has dealt with the event. */
    if (vsock->awaiting_reset && events_offered(vsock) != vsock->events_offered)
        vsock->awaiting_reset = false;
    while (vsock->guest_listens && !vsock->awaiting_reset && give_packets(vsock)) {
    }
}

static void reset(struct virtio_device *device) {
    struct vsock *vsock = vsock_of(device);
    for (unsigned i = 0; i < vsock->slots_used; i++) {
        struct vsock_stream *stream = &vsock->slots[i].stream;
        /* A call that the guest has not seen yet waits for the next driver: so does the core's
         * first, made while the guest boots. */
        if (stream->phase > STREAM_CALLING)
            stream_free(stream);
    }
    vsock->stray_count = 0;
    vsock->guest_listens = vsock->awaiting_reset = false;
}

/* The saved guest may still have a closed socket for an earlier port, and would refuse a call from
 * it. */
static void move_state(struct virtio_device *device, struct state *state) {
    STATE_FIELD(state, vsock_of(device)->streams_opened);
}

/* Section 5.10.6.7. */
static void restored(struct virtio_device *device) {
    struct vsock *vsock = vsock_of(device);
    struct virtio_vsock_event event = {.id = VIRTIO_VSOCK_EVENT_TRANSPORT_RESET};
    struct chain chain;
    vsock->guest_listens = true;
    if (!virtio_pop(device, VSOCK_EVENT, &chain))
        return;
    vsock->awaiting_reset = true;
    vsock->events_offered = events_offered(vsock);
    virtio_push(device, VSOCK_EVENT, chain.head,
                scatter_write(&chain.writable, 0, &event, sizeof event));
}

static void on_socket(struct watch *watch, uint32_t events) {
    struct vsock_slot *slot = CONTAINER_OF(watch, struct vsock_slot, stream.socket);
    stream_on_socket(&slot->stream, events);
    virtio_process(&slot->vsock->device);
}

static void on_listener(struct watch *watch, uint32_t events) {
    struct vsock *vsock = CONTAINER_OF(watch, struct vsock, listener);
    int socket = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0)
        return;

    unsigned index = 0;
    while (index < VSOCK_STREAMS_MAX && vsock->slots[index].stream.phase != STREAM_FREE)
        index++;
    if (index == VSOCK_STREAMS_MAX) {
        close(socket);
        return;
    }
    uint32_t port =
        HOST_PORT_BASE + (vsock->streams_opened++ * VSOCK_STREAMS_MAX + index) % HOST_PORT_BASE;
    vsock->slots_used = MAX(vsock->slots_used, index + 1);
    vsock->slots[index].vsock = vsock;
    stream_open(&vsock->slots[index].stream, socket, port, on_socket);
}

int vsock_init(struct vsock *vsock, int listener) {
    static const struct virtio_type type = {
        .id = VIRTIO_ID_VSOCK,
        .queue_count = VSOCK_QUEUE_COUNT,
        .process = process,
        .has_short_queues = true,
        .receives = true,
        .reset = reset,
        .state = move_state,
        .restored = restored,
    };
    vsock->config.guest_cid = VSOCK_GUEST_CID;
    vsock->device.type = &type;
    vsock->device.config = &vsock->config;
    vsock->device.config_size = sizeof vsock->config;
    vsock->listener = (struct watch){.fd = listener, .ready = on_listener};
    return watch_set(&vsock->listener, EPOLLIN);
}
