/* The extents of a layer: mayfly/layer_format.h. Every call blocks. */
#pragma once

#include "lib/buffer.h"
#include "lib/failure.h"
#include "mayfly/layer_format.h"

struct layer_shape {
    uint64_t disk_bytes, memory_bytes;
};

/* Whether that part of a layer, or of a base's file, has no data. With no file, nothing has. */
bool layer_has_hole(int fd, uint64_t offset, uint64_t size);

/* Joins it to the last where it can, but not at the page `border`. */
void extents_add(struct buffer *extents, const struct extent *extent, uint64_t border);
int layer_finish(int fd, const struct layer_shape *shape, const struct buffer *extents,
                 struct failure *failure);
int layer_read_extents(int fd, const struct layer_shape *shape, struct buffer *extents,
                       struct failure *failure);
