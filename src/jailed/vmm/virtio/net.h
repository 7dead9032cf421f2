/* The network device (virtio 1.2, section 5.1), over a tap, with checksum and segmentation
 * offloads. Every guest has one. Until a tap is attached, what it sends is dropped. */
#pragma once

#include <linux/virtio_net.h>

#include "jailed/vmm/virtio/device.h"
#include "lib/poller.h"

/* The header, and the largest frame that segmentation offload makes. */
#define NET_PACKET_MAX (sizeof(struct virtio_net_hdr_v1) + ETH_HLEN + 65536)

enum net_queue {
    NET_RECEIVE,
    NET_TRANSMIT,
    NET_QUEUE_COUNT,
};

struct net {
    struct virtio_device device;
    struct virtio_net_config config;
    struct watch tap;
    bool is_readable;
    bool is_busy;   /* the last packet was a large one */
    size_t waiting; /* the size of a packet that the guest has no room for yet */
    uint8_t packet[NET_PACKET_MAX];
};

void net_init(struct net *net);
/* Takes `tap`, which does not block and has a virtio header on each packet. */
int net_attach(struct net *net, int tap);
