/* A disk as a stack of sparse files. Writes go to the top layer; a block is read from the highest
 * layer that has it. So a clone adds an empty layer and copies nothing, on any file system. */
#pragma once

#include <stdbool.h>

#include "jailed/vmm/dirty_bitmap.h"
#include "lib/macros.h"

#define DISK_LAYERS_MAX 8

struct disk {
    uint64_t size;
    bool writable;
    /* If not zero, the layers lie side by side instead, each with this many bytes. A write then
     * stays within its layer's file. */
    uint64_t stride, file_sizes[DISK_LAYERS_MAX];
    /* A bit for each. Those that may be mapped into the guest's memory have their file's size. */
    unsigned written_layers, mapped_layers;
    unsigned layer_count;
    int fds[DISK_LAYERS_MAX];
    /* For each layer but the bottom one, which has every block: a bit per block that it has. */
    uint64_t *present[DISK_LAYERS_MAX];
    struct dirty_bitmap *dirty; /* of its blocks, if it can be captured */
};

/* Lays a file on top. Above the bottom layer, it has no block until `present` says so. */
int disk_push_layer(struct disk *disk, int fd);

/* The layer that holds the block at `offset`, and for how many of the `size` bytes it goes on.
 * Here and below the range lies on the disk, in whole blocks. */
unsigned disk_locate(const struct disk *disk, uint64_t offset, uint64_t size, uint64_t *ret_size);

bool disk_takes_write(const struct disk *disk, uint64_t offset, uint64_t size);
/* Records a finished one. */
void disk_mark_written(struct disk *disk, uint64_t offset, uint64_t size);
