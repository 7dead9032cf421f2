#include "jailed/vmm/virtio/balloon.h"

#include <linux/virtio_balloon.h>
#include <linux/virtio_ids.h>

static int give_back(struct guest_memory *memory, const struct iovec *part) {
    uint64_t offset = (uint8_t *)part->iov_base - memory->mapping;
    uint64_t start = ROUND_UP(offset, BALLOON_UNIT);
    uint64_t end = (offset + part->iov_len) / BALLOON_UNIT * BALLOON_UNIT;
    return end > start ? guest_memory_discard(memory, start, end - start) : 0;
}

/* Neighbours go back in one call. Linux lists them upwards or downwards. */
static int give_all_back(struct guest_memory *memory, const struct scatter *report) {
    struct iovec run = {memory->mapping, 0};
    for (const struct iovec *part = report->parts; part < report->parts + report->count; part++) {
        if ((char *)part->iov_base + part->iov_len == run.iov_base) {
            run = (struct iovec){part->iov_base, part->iov_len + run.iov_len};
        } else if ((char *)run.iov_base + run.iov_len == part->iov_base) {
            run.iov_len += part->iov_len;
        } else {
            if (give_back(memory, &run) < 0)
                return -1;
            run = *part;
        }
    }
    return give_back(memory, &run);
}

static void process(struct virtio_device *device) {
    struct chain chain;
    for (unsigned queue = 0; queue < BALLOON_QUEUE_COUNT; queue++) {
        for (unsigned i = 0; i < QUEUE_SIZE_MAX && virtio_pop(device, queue, &chain); i++) {
            if (queue == BALLOON_REPORTING && give_all_back(device->memory, &chain.writable) < 0)
                virtio_fail(device);
            virtio_push(device, queue, chain.head, 0);
        }
    }
}

void balloon_init(struct virtio_device *device) {
    static const struct virtio_balloon_config config;
    static const struct virtio_type type = {
        .id = VIRTIO_ID_BALLOON,
        .queue_count = BALLOON_QUEUE_COUNT,
        .process = process,
        .is_notified_early = true,
    };
    device->type = &type;
    device->config = &config;
    device->config_size = sizeof config;
    device->features = 1 << VIRTIO_BALLOON_F_REPORTING;
}
