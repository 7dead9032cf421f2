#include "jailed/vmm/capture.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "lib/io.h"
#include "lib/macros.h"
#include "mayfly/layer_format.h"

#define BATCH_EXTENTS 256
#define BATCH_BYTES (4 * MIB)
#define DISK_PIECE (256 * KIB)

/* Most runs are a page or two, so many go in one call. */
struct batch {
    int socket, error;
    struct extent extents[BATCH_EXTENTS];
    struct iovec parts[2 * BATCH_EXTENTS];
    size_t count, bytes;
};

static void flush(struct batch *batch) {
    struct msghdr message = {.msg_iov = batch->parts, .msg_iovlen = 2 * batch->count};
    while (batch->bytes > 0 && !batch->error) {
        ssize_t sent = sendmsg(batch->socket, &message, MSG_NOSIGNAL);
        batch->error = sent < 0 && errno != EINTR ? -errno : 0;
        for (struct iovec *part = batch->parts; sent > 0; part++) {
            size_t taken = MIN((size_t)sent, part->iov_len);
            *part = (struct iovec){(char *)part->iov_base + taken, part->iov_len - taken};
            sent -= (ssize_t)taken;
            batch->bytes -= taken;
        }
    }
    batch->count = batch->bytes = 0;
}

static void add(struct batch *batch, uint64_t first, uint64_t count, uint8_t *data) {
    struct extent *extent = &batch->extents[batch->count];
    struct iovec *parts = &batch->parts[2 * batch->count++];
    *extent = (struct extent){first, count, data ? EXTENT_DATA : EXTENT_ZERO};
    parts[0] = (struct iovec){extent, sizeof *extent};
    parts[1] = (struct iovec){data ?: (void *)extent, data ? count * LAYER_PAGE : 0};
    batch->bytes += parts[0].iov_len + parts[1].iov_len;
    if (batch->count == BATCH_EXTENTS || batch->bytes >= BATCH_BYTES)
        flush(batch);
}

static void add_blocks(struct batch *batch, const struct disk *disk, uint64_t offset,
                       uint64_t end) {
    static uint8_t piece[DISK_PIECE];
    for (uint64_t size; offset < end && !batch->error; offset += size) {
        unsigned layer = disk_locate(disk, offset, MIN(end - offset, sizeof piece), &size);
        batch->error = read_all_at(disk->fds[layer], piece, size, offset);
        add(batch, offset / LAYER_PAGE, size / LAYER_PAGE, piece);
        flush(batch);
    }
}

static void add_pages(struct batch *batch, uint64_t first, uint64_t count, uint8_t *data) {
    for (uint64_t start = 0, end = 0; start < count && !batch->error; start = end) {
        bool zero = page_is_zero(data + start * LAYER_PAGE);
        while (++end < count && end - start < BATCH_BYTES / LAYER_PAGE &&
               page_is_zero(data + end * LAYER_PAGE) == zero) {
        }
        add(batch, first + start, end - start, zero ? NULL : data + start * LAYER_PAGE);
    }
}

int capture_send(int socket, const struct guest_memory *memory, const struct disk *disk,
                 bool is_whole) {
    struct batch batch = {.socket = socket};
    for (uint64_t block = 0, count; block < disk->dirty->count; block += count)
        if (dirty_bitmap_run(disk->dirty, is_whole, block, &count) == PAGE_WRITTEN)
            add_blocks(&batch, disk, block * LAYER_PAGE, (block + count) * LAYER_PAGE);

    for (uint64_t page = 0, count; page < memory->dirty.count; page += count) {
        enum page_fate fate = dirty_bitmap_run(&memory->dirty, is_whole, page, &count);
        if (fate == PAGE_WRITTEN)
            add_pages(&batch, disk->dirty->count + page, count,
                      memory->mapping + page * LAYER_PAGE);
        else if (fate == PAGE_ZEROED)
            add(&batch, disk->dirty->count + page, count, NULL);
    }
    add(&batch, 0, 0, NULL);
    flush(&batch);
    return batch.error;
}
