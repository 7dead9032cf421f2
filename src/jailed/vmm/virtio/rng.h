/* The entropy device (virtio 1.2, section 5.4). */
#pragma once

#include "jailed/vmm/virtio/device.h"

/* The most that one request gets. */
#define RNG_REQUEST_MAX 256

void rng_init(struct virtio_device *device);
