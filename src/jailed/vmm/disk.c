#include "jailed/vmm/disk.h"

#include <errno.h>

#include "jailed/vmm/memory.h"
#include "jailed/vmm/pages.h"
#include "lib/bitmap.h"
#include "mayfly/vmm_protocol.h"

int disk_push_layer(struct disk *disk, int fd) {
    unsigned layer = disk->layer_count;
    if (layer == DISK_LAYERS_MAX)
        return -E2BIG;
    if (layer > 0 && !disk->stride) {
        disk->present[layer] =
            map_pages(BITMAP_WORDS(disk->size / VMM_DISK_BLOCK) * sizeof(uint64_t));
        if (!disk->present[layer])
            return -ENOMEM;
    }
    disk->fds[disk->layer_count++] = fd;
    return 0;
}

static unsigned layer_at(const struct disk *disk, uint64_t offset) {
    unsigned layer = disk->layer_count - 1;
    while (layer > 0 && !bitmap_get(disk->present[layer], offset / VMM_DISK_BLOCK))
        layer--;
    return layer;
}

unsigned disk_locate(const struct disk *disk, uint64_t offset, uint64_t size, uint64_t *ret_size) {
    if (disk->stride) {
        *ret_size = MIN(size, disk->stride - offset % disk->stride);
        return offset / disk->stride;
    }
    unsigned layer = layer_at(disk, offset);
    uint64_t run = VMM_DISK_BLOCK;
    while (run < size && layer_at(disk, offset + run) == layer)
        run += VMM_DISK_BLOCK;
    *ret_size = run;
    return layer;
}

bool disk_takes_write(const struct disk *disk, uint64_t offset, uint64_t size) {
    return disk->writable &&
           (!disk->stride ||
            (size > 0 && offset % disk->stride + size <= disk->file_sizes[offset / disk->stride]));
}

void disk_mark_written(struct disk *disk, uint64_t offset, uint64_t size) {
    if (disk->stride) {
        disk->written_layers |= 1u << offset / disk->stride;
        return;
    }
    if (disk->dirty)
        bitmap_cover(disk->dirty->recent.written, offset, size, VMM_DISK_BLOCK);
    if (disk->layer_count > 1)
        bitmap_cover(disk->present[disk->layer_count - 1], offset, size, VMM_DISK_BLOCK);
}
