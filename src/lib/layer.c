#include "lib/layer.h"

#include "lib/io.h"

bool layer_has_hole(int fd, uint64_t offset, uint64_t size) {
    off_t data = fd < 0 ? -1 : lseek(fd, (off_t)offset, SEEK_DATA);
    return data < 0 ? fd < 0 || errno == ENXIO : (uint64_t)data >= offset + size;
}

void extents_add(struct buffer *extents, const struct extent *extent, uint64_t border) {
    struct extent *last =
        extents->size > 0 ? (struct extent *)(extents->data + extents->size) - 1 : NULL;
    if (last && last->kind == extent->kind && last->first + last->count == extent->first &&
        extent->first != border)
        last->count += extent->count;
    else
        buffer_append(extents, extent, sizeof *extent);
}

int layer_finish(int fd, const struct layer_shape *shape, const struct buffer *extents,
                 struct failure *failure) {
    const struct layer_trailer trailer = {LAYER_FORMAT_VERSION,
                                          extents->size / sizeof(struct extent)};
    uint64_t offset = shape->disk_bytes + shape->memory_bytes;
    int result = write_all_at(fd, &trailer, sizeof trailer, offset)
                     ?: write_all_at(fd, extents->data, extents->size, offset + sizeof trailer);
    return result < 0 ? fail_because(failure, result, "cannot write the session's pages") : 0;
}

int layer_read_extents(int fd, const struct layer_shape *shape, struct buffer *extents,
                       struct failure *failure) {
    struct layer_trailer trailer = {0};
    uint64_t offset = shape->disk_bytes + shape->memory_bytes;
    int result = read_all_at(fd, &trailer, sizeof trailer, offset);
    size_t size = trailer.extent_count * sizeof(struct extent);
    result =
        result ?: read_all_at(fd, buffer_reserve(extents, size), size, offset + sizeof trailer);
    extents->size += size;
    return result < 0 ? fail_because(failure, result, "cannot read the session's pages") : 0;
}
