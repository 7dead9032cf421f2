#include "jailed/vmm/virtio/rng.h"

#include <linux/virtio_ids.h>

#include "lib/io.h"
#include "lib/random.h"

static void process(struct virtio_device *device) {
    struct chain chain;
    for (unsigned i = 0; i < QUEUE_SIZE_MAX && virtio_pop(device, 0, &chain); i++) {
        uint8_t bytes[RNG_REQUEST_MAX];
        random_bytes(bytes, sizeof bytes);
        virtio_push(device, 0, chain.head, scatter_write(&chain.writable, 0, bytes, sizeof bytes));
    }
}

void rng_init(struct virtio_device *device) {
    static const struct virtio_type type = {
        .id = VIRTIO_ID_RNG,
        .queue_count = 1,
        .process = process,
    };
    device->type = &type;
}
