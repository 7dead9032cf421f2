/* The block device (virtio 1.2, section 5.2), on io_uring.
 *
 * Its blocks are 4 KiB, the unit of the disk's layers, so a write never needs a read first. Only
 * the disk of the volumes has a flush: the others do not outlive their host.
 *
 * A read from a file that never changes maps it into the guest's memory where it can. So the page
 * caches of all guests that read it are the host's one copy. */
#pragma once

#include <liburing.h>
#include <linux/virtio_blk.h>

#include "jailed/vmm/disk.h"
#include "jailed/vmm/virtio/device.h"
#include "lib/bucket.h"
#include "lib/poller.h"
#include "mayfly/vmm_protocol.h"

#define BLOCK_REQUESTS_MAX 32

struct block_request {
    bool is_write, is_flush;
    unsigned unflushed; /* a bit for each layer that a flush has yet to see to */
    uint16_t head;
    uint8_t *status;
    uint64_t offset;
    size_t done, bytes_before_status;
    struct scatter data, piece; /* `piece` is the part now with the kernel */
};

struct block {
    struct virtio_device device;
    struct virtio_blk_config config;
    struct disk disk;
    struct io_uring ring;
    struct watch completions;
    uint32_t busy; /* a bit for each request in flight */
    struct block_request requests[BLOCK_REQUESTS_MAX];

    struct disk_rate rate; /* zero: there is no limit */
    struct bucket bytes, operations;
    struct watch timer;
};

/* Takes the disk's descriptors into the ring, and closes them unless a capture or a mapping will
 * need them. */
int block_init(struct block *block, const struct disk *disk);
/* The first layers of a disk that has a stride. Takes the descriptors likewise. */
int block_replace_layers(struct block *block, const int *fds, unsigned count,
                         unsigned mapped_layers);
