#include "core/sandbox/kvm/layers.h"

#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/disk_reserve.h"
#include "lib/io.h"

#define READ_BYTES MIB
/* Each page of the largest memory, and each second block of 64 GiB. */
#define EXTENTS_MAX (10 * MIB)

struct intake {
    int disk, memory;
    uint64_t memory_start; /* in its file */
    int socket;
    uint64_t deadline, unchecked;
    struct buffer data;
};

static int await_bytes(struct intake *intake, size_t size, struct failure *failure) {
    while (intake->data.size < size)
        if (monotonic_now() > intake->deadline ||
            buffer_read(&intake->data, intake->socket, READ_BYTES) <= 0)
            return fail(failure, -ETIMEDOUT, "the sandbox stopped in the middle of its capture");
    return 0;
}

static int copy_pages(struct intake *intake, const struct layer_shape *shape,
                      const struct extent *extent, struct failure *failure) {
    uint64_t offset = extent->first * LAYER_PAGE;
    int fd = offset < shape->disk_bytes ? intake->disk : intake->memory;
    offset += offset < shape->disk_bytes ? 0 : intake->memory_start - shape->disk_bytes;
    for (uint64_t end = offset + extent->count * LAYER_PAGE, size; offset < end; offset += size) {
        if (await_bytes(intake, LAYER_PAGE, failure) < 0)
            return failure->error;
        size = MIN(end - offset, intake->data.size / LAYER_PAGE * LAYER_PAGE);
        int result = write_all_at(fd, intake->data.data, size, offset);
        if (result == 0 && (intake->unchecked += size) >= READ_BYTES) {
            intake->unchecked = 0;
            result = disk_check_room(fd);
        }
        if (result < 0)
            return fail_because(failure, result, "cannot write the session's pages");
        buffer_consume(&intake->data, size);
    }
    return 0;
}

static int receive_extents(struct intake *intake, const struct layer_shape *shape,
                           struct buffer *extents, struct failure *failure) {
    uint64_t blocks = shape->disk_bytes / LAYER_PAGE,
             pages = blocks + shape->memory_bytes / LAYER_PAGE;
    for (uint64_t end = 0;;) {
        struct extent extent;
        if (await_bytes(intake, sizeof extent, failure) < 0)
            return failure->error;
        memcpy(&extent, intake->data.data, sizeof extent);
        buffer_consume(&intake->data, sizeof extent);
        if (extent.count == 0)
            return 0;

        bool is_disk = extent.first < blocks, is_in_order = extent.first >= end;
        end = (uint64_t)extent.first + extent.count;
        if (!is_in_order || end > (is_disk ? blocks : pages) ||
            extent.kind > (is_disk ? EXTENT_DATA : EXTENT_ZERO))
            return fail(failure, -EPROTO, "the sandbox broke the protocol");
        if (extents->size == EXTENTS_MAX * sizeof extent)
            return fail(failure, -EFBIG, "the session's disk is in too many pieces");
        extents_add(extents, &extent, blocks);
        if (extent.kind == EXTENT_DATA && copy_pages(intake, shape, &extent, failure) < 0)
            return failure->error;
    }
}

static int receive(struct intake intake, const struct layer_shape *shape, struct buffer *extents,
                   struct failure *failure) {
    buffer_reserve(&intake.data, READ_BYTES);
    int result = receive_extents(&intake, shape, extents, failure);
    buffer_free(&intake.data);
    return result;
}

int layer_receive(int fd, const struct layer_shape *shape, int socket, uint64_t deadline,
                  struct failure *failure) {
    AUTO_BUFFER struct buffer extents = {0};
    return receive((struct intake){fd, fd, shape->disk_bytes, socket, deadline}, shape, &extents,
                   failure)
               ?: layer_finish(fd, shape, &extents, failure);
}

int layer_receive_as_base(int disk, int memory, const struct layer_shape *shape, int socket,
                          uint64_t deadline, struct failure *failure) {
    AUTO_BUFFER struct buffer extents = {0};
    return receive((struct intake){disk, memory, 0, socket, deadline}, shape, &extents, failure);
}
