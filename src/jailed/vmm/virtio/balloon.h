/* The balloon device (virtio 1.2, section 5.5), for its free page reporting alone: it never asks
 * the guest for a page. */
#pragma once

#include "jailed/vmm/virtio/device.h"

/* Only whole units are given back, which bounds how many mappings a guest can cause. */
#define BALLOON_UNIT (2 * MIB)

/* A queue whose feature is not offered has no number. */
enum balloon_queue {
    BALLOON_INFLATE,
    BALLOON_DEFLATE,
    BALLOON_REPORTING,
    BALLOON_QUEUE_COUNT,
};

void balloon_init(struct virtio_device *device);
