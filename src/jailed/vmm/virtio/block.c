#include "jailed/vmm/virtio/block.h"

#include <linux/virtio_ids.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "lib/cleanup.h"

#define SECTOR 512
#define KERNEL_WORKERS_MAX 4
#define BURST (100 * MILLISECOND)
/* Less is cheaper to copy. */
#define MAPPED_BYTES_MIN (4 * GUEST_PAGE)

static struct block *block_of(struct virtio_device *device) {
    return CONTAINER_OF(device, struct block, device);
}

static uint32_t bit_of(const struct block *block, const struct block_request *request) {
    return (uint32_t)1 << (request - block->requests);
}

static void finish(struct block *block, struct block_request *request, uint8_t status) {
    *request->status = status;
    /* Section 2.7.8.2: the length counts only bytes that were written without a gap. */
    size_t data_written = request->is_write ? 0 : request->done;
    virtio_push(&block->device, 0, request->head,
                data_written + (data_written == request->bytes_before_status));
    block->busy &= ~bit_of(block, request);
}

/* The ring has an entry for each request, and a request uses one at a time. */
static void enqueue(struct block *block, struct block_request *request, int operation,
                    unsigned layer, const struct scatter *data, uint64_t offset) {
    struct io_uring_sqe *entry = io_uring_get_sqe(&block->ring);
    io_uring_prep_rw(operation, entry, (int)layer, data ? data->parts : NULL,
                     data ? data->count : 0, offset);
    entry->fsync_flags = data ? 0 : IORING_FSYNC_DATASYNC;
    io_uring_sqe_set_flags(entry, IOSQE_FIXED_FILE);
    io_uring_sqe_set_data(entry, request);
}

static void flush_next(struct block *block, struct block_request *request) {
    if (!request->unflushed) {
        finish(block, request, VIRTIO_BLK_S_OK);
        return;
    }
    enqueue(block, request, IORING_OP_FSYNC, __builtin_ctz(request->unflushed), NULL, 0);
    request->unflushed &= request->unflushed - 1;
}

static bool is_worth_mapping(const struct iovec *part) {
    return part->iov_len >= MAPPED_BYTES_MIN;
}

/* Returns whether it has mapped the piece's first part. If that is too short, it cuts the piece
 * down to what comes before the next long part. */
static bool map_or_trim(struct block *block, struct block_request *request, unsigned layer,
                        uint64_t offset) {
    struct scatter *piece = &request->piece;
    struct guest_memory *memory = block->device.memory;
    if (request->is_write || !(block->disk.mapped_layers & 1u << layer) ||
        offset + piece->size > block->disk.file_sizes[layer] ||
        __atomic_load_n(&memory->is_lazy, __ATOMIC_RELAXED))
        return false;
    const struct iovec *part = piece->parts;
    if (is_worth_mapping(part)) {
        bool is_mapped = guest_memory_map_file(memory, part->iov_base, part->iov_len,
                                               block->disk.fds[layer], offset);
        request->done += is_mapped ? part->iov_len : 0;
        return is_mapped;
    }
    const struct iovec *end = part + piece->count;
    for (piece->size = 0;
         part < end && (piece->size % VMM_DISK_BLOCK != 0 || !is_worth_mapping(part)); part++)
        piece->size += part->iov_len;
    piece->count = (int)(part - piece->parts);
    return false;
}

/* Queues the next run of bytes that lies in one layer. Returns false if it has mapped some
 * instead. */
static bool queue_next(struct block *block, struct block_request *request) {
    uint64_t offset = request->offset + request->done, size = request->data.size - request->done;
    if (size == 0) {
        if (request->is_write)
            disk_mark_written(&block->disk, request->offset, request->data.size);
        finish(block, request, VIRTIO_BLK_S_OK);
        return true;
    }

    unsigned layer = request->is_write && !block->disk.stride
                         ? block->disk.layer_count - 1
                         : disk_locate(&block->disk, offset, size, &size);
    scatter_slice(&request->data, request->done, size, &request->piece);
    offset %= block->disk.stride ?: UINT64_MAX;
    if (map_or_trim(block, request, layer, offset))
        return false;
    enqueue(block, request, request->is_write ? IORING_OP_WRITEV : IORING_OP_READV, layer,
            &request->piece, offset);
    return true;
}

static void advance(struct block *block, struct block_request *request) {
    while (!queue_next(block, request)) {
    }
}

static bool lies_on_disk(const struct disk *disk, uint64_t sector, uint64_t size) {
    return sector <= disk->size / SECTOR && size <= disk->size - sector * SECTOR &&
           sector * SECTOR % VMM_DISK_BLOCK == 0 && size % VMM_DISK_BLOCK == 0;
}

static void begin(struct block *block, const struct chain *chain) {
    struct virtio_blk_outhdr header;
    if (scatter_read(&chain->readable, 0, &header, sizeof header) < sizeof header ||
        chain->writable.size == 0) {
        virtio_fail(&block->device);
        return;
    }

    struct block_request *request = &block->requests[__builtin_ctz(~block->busy)];
    block->busy |= bit_of(block, request);
    request->is_write = header.type == VIRTIO_BLK_T_OUT;
    request->is_flush = header.type == VIRTIO_BLK_T_FLUSH && block->disk.stride;
    request->unflushed = block->disk.written_layers;
    request->head = chain->head;
    request->offset = header.sector * SECTOR;
    request->done = 0;
    request->bytes_before_status = chain->writable.size - 1;
    scatter_slice(&chain->writable, request->bytes_before_status, 1, &request->piece);
    request->status = request->piece.parts[0].iov_base;
    if (request->is_write)
        scatter_slice(&chain->readable, sizeof header, SIZE_MAX, &request->data);
    else
        scatter_slice(&chain->writable, 0, request->bytes_before_status, &request->data);

    if (request->is_flush)
        flush_next(block, request);
    else if (header.type != VIRTIO_BLK_T_IN && header.type != VIRTIO_BLK_T_OUT)
        finish(block, request, VIRTIO_BLK_S_UNSUPP);
    else if (!lies_on_disk(&block->disk, header.sector, request->data.size) ||
             (request->is_write &&
              !disk_takes_write(&block->disk, request->offset, request->data.size)))
        finish(block, request, VIRTIO_BLK_S_IOERR);
    else
        advance(block, request);
}

static bool reap(struct block *block) {
    bool any = false;
    struct io_uring_cqe *completion;
    while (io_uring_peek_cqe(&block->ring, &completion) == 0) {
        struct block_request *request = io_uring_cqe_get_data(completion);
        int result = completion->res;
        io_uring_cqe_seen(&block->ring, completion);
        any = true;
        if (request->is_flush && result == 0) {
            flush_next(block, request);
        } else if (result <= 0 || result % VMM_DISK_BLOCK != 0) {
            finish(block, request, VIRTIO_BLK_S_IOERR);
        } else {
            request->done += result;
            advance(block, request);
        }
    }
    return any;
}

/* While the disk is over its rate, requests wait in the queue, and a timer takes them up again. */
static bool take_request(struct block *block, struct chain *ret_chain) {
    if (block->rate.bytes_per_s == 0)
        return virtio_pop(&block->device, 0, ret_chain);

    uint64_t now = monotonic_now();
    uint64_t wait =
        MAX(bucket_wait(&block->bytes, now, BURST), bucket_wait(&block->operations, now, BURST));
    if (wait > 0) {
        const struct itimerspec once = {.it_value = {wait / SECOND, wait % SECOND * 1000}};
        timerfd_settime(block->timer.fd, 0, &once, NULL);
        return false;
    }
    if (!virtio_pop(&block->device, 0, ret_chain))
        return false;
    bucket_take(&block->bytes, now, ret_chain->readable.size + ret_chain->writable.size,
                (double)block->rate.bytes_per_s);
    bucket_take(&block->operations, now, 1, (double)block->rate.operations_per_s);
    return true;
}

/* Edge-triggered and never read: setting the timer again clears it. */
static void on_timer(struct watch *watch, uint32_t events) {
    virtio_process(&CONTAINER_OF(watch, struct block, timer)->device);
}

static void process(struct virtio_device *device) {
    struct block *block = block_of(device);
    /* One ring's worth: whatever the guest adds meanwhile comes with a notification. */
    unsigned left = QUEUE_SIZE_MAX;
    /* What the page cache holds completes during the submission, and is answered at once. */
    do {
        struct chain chain;
        for (; left > 0 && block->busy != UINT32_MAX && take_request(block, &chain); left--)
            begin(block, &chain);
        io_uring_submit(&block->ring);
    } while (reap(block));
}

static void drain(struct virtio_device *device) {
    struct block *block = block_of(device);
    while (block->busy) {
        io_uring_submit_and_wait(&block->ring, 1);
        reap(block);
    }
}

static void on_completions(struct watch *watch, uint32_t events) {
    struct block *block = CONTAINER_OF(watch, struct block, completions);
    if (virtio_is_running(&block->device))
        virtio_process(&block->device);
    else
        drain(&block->device);
}

static int ring_register(struct block *block, unsigned opcode, const void *argument,
                         unsigned count) {
    return syscall(SYS_io_uring_register, block->ring.ring_fd, opcode, argument, count) < 0 ? -errno
                                                                                            : 0;
}

/* Ring operations pass by seccomp, so the ring itself can only read and write this disk. */
static int open_ring(struct block *block) {
    static const struct io_uring_restriction allowed[] = {
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_READV},
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_WRITEV},
        {.opcode = IORING_RESTRICTION_SQE_FLAGS_REQUIRED, .sqe_flags = IOSQE_FIXED_FILE},
        /* These two are for volumes alone. */
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_FSYNC},
        {.opcode = IORING_RESTRICTION_REGISTER_OP, .register_op = IORING_REGISTER_FILES_UPDATE},
    };
    unsigned workers[2] = {KERNEL_WORKERS_MAX, KERNEL_WORKERS_MAX};

    int result = io_uring_queue_init(BLOCK_REQUESTS_MAX, &block->ring, IORING_SETUP_R_DISABLED);
    if (result == 0)
        result =
            ring_register(block, IORING_REGISTER_FILES, block->disk.fds, block->disk.layer_count);
    if (result == 0)
        result = ring_register(block, IORING_REGISTER_IOWQ_MAX_WORKERS, workers, 2);
    if (result == 0)
        result = ring_register(block, IORING_REGISTER_RESTRICTIONS, allowed,
                               ARRAY_SIZE(allowed) - (block->disk.stride ? 0 : 2));
    return result < 0 ? result : ring_register(block, IORING_REGISTER_ENABLE_RINGS, NULL, 0);
}

static void close_unneeded_files(struct disk *disk) {
    for (unsigned i = 0; i < disk->layer_count && !disk->dirty; i++)
        if (!(disk->mapped_layers & 1u << i))
            close_fd(&disk->fds[i]);
}

int block_replace_layers(struct block *block, const int *fds, unsigned count,
                         unsigned mapped_layers) {
    const struct io_uring_files_update update = {.fds = (uintptr_t)fds};
    block->disk.mapped_layers = mapped_layers & ((1u << count) - 1);
    for (unsigned i = 0; i < count; i++) {
        off_t size = lseek(fds[i], 0, SEEK_END);
        close_fd(&block->disk.fds[i]);
        block->disk.fds[i] = fds[i];
        block->disk.file_sizes[i] = MIN((uint64_t)MAX(size, 0), block->disk.stride);
    }
    int result = ring_register(block, IORING_REGISTER_FILES_UPDATE, &update, count);
    close_unneeded_files(&block->disk);
    return result;
}

int block_init(struct block *block, const struct disk *disk) {
    static const struct virtio_type type = {
        .id = VIRTIO_ID_BLOCK,
        .queue_count = 1,
        .process = process,
        .drain = drain,
    };
    block->disk = *disk;
    block->config = (struct virtio_blk_config){
        .capacity = disk->size / SECTOR,
        .size_max = CHAIN_BYTES_MAX / CHAIN_PARTS_MAX,
        .seg_max = CHAIN_PARTS_MAX - 2, /* less the header and the status */
        .blk_size = VMM_DISK_BLOCK,
    };
    block->device.type = &type;
    block->device.config = &block->config;
    block->device.config_size = sizeof block->config;
    block->device.features =
        1 << VIRTIO_BLK_F_SIZE_MAX | 1 << VIRTIO_BLK_F_SEG_MAX | 1 << VIRTIO_BLK_F_BLK_SIZE |
        (disk->writable ? 0 : 1 << VIRTIO_BLK_F_RO) | (disk->stride ? 1 << VIRTIO_BLK_F_FLUSH : 0);

    int result = open_ring(block);
    close_unneeded_files(&block->disk);
    if (result < 0)
        return result;
    block->completions = (struct watch){.fd = block->ring.ring_fd, .ready = on_completions};
    block->timer =
        (struct watch){.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), .ready = on_timer};
    return watch_set(&block->completions, EPOLLIN) ?: watch_set(&block->timer, EPOLLIN | EPOLLET);
}
