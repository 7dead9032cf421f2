#include "jailed/vmm/virtio/net.h"

#include <linux/virtio_ids.h>
#include <string.h>

#include "mayfly/guest_link.h"

#define HEADER_BYTES sizeof(struct virtio_net_hdr_v1)
#define LARGE_PACKET (16 * KIB)
/* A driver that has these takes every packet that the tap can give. */
#define TAKES_ALL \
    (1 << VIRTIO_NET_F_MRG_RXBUF | 1 << VIRTIO_NET_F_GUEST_CSUM | 1 << VIRTIO_NET_F_GUEST_TSO4)

static struct net *net_of(struct virtio_device *device) {
    return CONTAINER_OF(device, struct net, device);
}

/* The host's kernel checks the header. A packet that it refuses is lost, as on a wire. */
static void transmit(struct net *net) {
    struct chain chain;
    for (unsigned i = 0; i < QUEUE_SIZE_MAX && virtio_pop(&net->device, NET_TRANSMIT, &chain);
         i++) {
        if (net->tap.fd >= 0 && chain.readable.size >= HEADER_BYTES + ETH_HLEN &&
            chain.readable.size <= NET_PACKET_MAX)
            (void)!writev(net->tap.fd, chain.readable.parts, chain.readable.count);
        virtio_push(&net->device, NET_TRANSMIT, chain.head, 0);
    }
}

/* Section 5.1.6.4: a packet may fill several buffers, which the driver must get all at once.
 * Returns false if it has to wait for more of them. */
static bool deliver(struct net *net) {
    struct virtqueue *queue = &net->device.registers.queues[NET_RECEIVE];
    bool may_merge = net->device.registers.driver_features & 1 << VIRTIO_NET_F_MRG_RXBUF;
    struct used_chain used[QUEUE_SIZE_MAX];
    struct chain first, next;
    uint16_t count = 0;
    size_t done = 0;
    for (; done < net->waiting && count < (may_merge ? queue->size : 1); count++) {
        struct chain *chain = count == 0 ? &first : &next;
        if (!virtio_pop(&net->device, NET_RECEIVE, chain))
            break;
        used[count] =
            (struct used_chain){chain->head, scatter_write(&chain->writable, 0, net->packet + done,
                                                           net->waiting - done)};
        done += used[count].written;
    }
    if (done < net->waiting) {
        bool can_never_fit = count == (may_merge ? queue->size : 1);
        while (count-- > 0)
            virtqueue_unpop(queue);
        return can_never_fit;
    }
    scatter_write(&first.writable, offsetof(struct virtio_net_hdr_v1, num_buffers), &count,
                  sizeof count);
    virtqueue_push_all(queue, net->device.memory, used, count);
    return true;
}

/* Section 5.1.6.4.1. The tap has its offloads on, whatever the driver has agreed to. */
static bool suits_driver(struct net *net) {
    uint64_t features = net->device.registers.driver_features;
    uint8_t *flags = &net->packet[offsetof(struct virtio_net_hdr_v1, flags)];
    bool is_whole = !net->packet[offsetof(struct virtio_net_hdr_v1, gso_type)];
    if (features & 1 << VIRTIO_NET_F_GUEST_CSUM)
        return is_whole || features & 1 << VIRTIO_NET_F_GUEST_TSO4;
    *flags &= ~VIRTIO_NET_HDR_F_DATA_VALID;
    return is_whole && !*flags;
}

/* Returns its size, or zero if there is none. */
static size_t read_packet(struct net *net, const struct iovec *parts, int count) {
    ssize_t size = net->is_readable ? readv(net->tap.fd, parts, count) : 0;
    net->is_readable = size > 0;
    net->is_busy = size > 0 ? size >= (ssize_t)LARGE_PACKET : net->is_busy;
    return MIN((size_t)MAX(size, 0), NET_PACKET_MAX);
}

/* Reads straight into the guest's buffers, if those have room for any packet. Returns whether it
 * has delivered one. */
static bool receive_in_place(struct net *net) {
    struct virtqueue *queue = &net->device.registers.queues[NET_RECEIVE];
    struct used_chain used[CHAIN_PARTS_MAX];
    struct scatter room = {0};
    struct chain chain;
    size_t offered = 0;
    uint16_t count = 0, filled = 0;
    while (offered < NET_PACKET_MAX && count < ARRAY_SIZE(used) &&
           virtio_pop(&net->device, NET_RECEIVE, &chain)) {
        used[count++] = (struct used_chain){chain.head, chain.writable.size};
        offered += chain.writable.size;
        scatter_append(&room, &chain.writable, 0, SIZE_MAX);
    }
    size_t left = room.size == offered && offered >= NET_PACKET_MAX
                      ? read_packet(net, room.parts, room.count)
                      : 0;
    for (; left > 0 && filled < count; left -= used[filled++].written)
        used[filled].written = MIN(left, used[filled].written);
    while (count-- > filled)
        virtqueue_unpop(queue);
    if (filled == 0)
        return false;
    scatter_write(&room, offsetof(struct virtio_net_hdr_v1, num_buffers), &filled, sizeof filled);
    virtqueue_push_all(queue, net->device.memory, used, filled);
    return true;
}

/* Returns whether there may be more. */
static bool receive(struct net *net) {
    if (!net->waiting && net->is_readable && net->is_busy &&
        (net->device.registers.driver_features & TAKES_ALL) == TAKES_ALL && receive_in_place(net))
        return true;
    net->waiting =
        net->waiting ?: read_packet(net, &(struct iovec){net->packet, sizeof net->packet}, 1);
    if (!net->waiting || (suits_driver(net) && !deliver(net)))
        return false;
    net->waiting = 0;
    return true;
}

/* While the guest has no room the tap is not watched: more buffers come with a notification. */
static void process(struct virtio_device *device) {
    struct net *net = net_of(device);
    transmit(net);
    for (unsigned i = 0; i < QUEUE_SIZE_MAX && receive(net); i++) {
    }
    if (net->tap.fd >= 0)
        watch_set(&net->tap, net->waiting ? 0 : EPOLLIN);
}

static void on_tap(struct watch *watch, uint32_t events) {
    struct net *net = CONTAINER_OF(watch, struct net, tap);
    net->is_readable = true;
    if (events & EPOLLERR)
        watch_close(watch);
    else if (virtio_is_running(&net->device))
        virtio_process(&net->device);
    else
        watch_set(watch, 0);
}

void net_init(struct net *net) {
    static const struct virtio_type type = {
        .id = VIRTIO_ID_NET,
        .queue_count = NET_QUEUE_COUNT,
        .process = process,
        .receives = true,
    };
    memcpy(net->config.mac, GUEST_MAC, sizeof net->config.mac);
    net->tap = (struct watch){.fd = -1, .ready = on_tap};
    net->device.type = &type;
    net->device.config = &net->config;
    net->device.config_size = sizeof net->config;
    net->device.features = 1 << VIRTIO_NET_F_MAC | 1 << VIRTIO_NET_F_CSUM |
                           1 << VIRTIO_NET_F_GUEST_CSUM | 1 << VIRTIO_NET_F_HOST_TSO4 |
                           1 << VIRTIO_NET_F_GUEST_TSO4 | 1 << VIRTIO_NET_F_MRG_RXBUF;
}

int net_attach(struct net *net, int tap) {
    watch_close(&net->tap);
    net->tap.fd = tap;
    return watch_set(&net->tap, EPOLLIN);
}
