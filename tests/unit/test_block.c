#include "driver.h"
#include "jailed/vmm/virtio/block.h"
#include "lib/io.h"

#define BLOCK ((size_t)4096)
#define BLOCKS 64
#define SECTORS_PER_BLOCK 8
#define STATUS (DATA + 100)
#define PAYLOAD (DATA + BLOCK)

static struct block block;
static uint8_t base[BLOCKS * BLOCK];

static void start_with(const struct disk *disk) {
    block = (struct block){0};
    assert_int_equal(poller_init(), 0);
    assert_int_equal(block_init(&block, disk), 0);
    driver_start(&block.device);
}

static void start(bool writable) {
    random_fill(base, sizeof base);
    struct disk disk = {.size = sizeof base, .writable = writable};
    assert_int_equal(disk_push_layer(&disk, make_file("base", base, sizeof base)), 0);
    assert_int_equal(disk_push_layer(&disk, make_file("top", "", 0)), 0);
    start_with(&disk);
}

/* The data is at PAYLOAD, and reaches the device in two uneven parts. */
static uint8_t request(uint32_t type, uint64_t sector, uint32_t size) {
    bool reads = type != VIRTIO_BLK_T_OUT;
    *(struct virtio_blk_outhdr *)ram(DATA) = (struct virtio_blk_outhdr){type, 0, sector};
    OFFER(0, {DATA, sizeof(struct virtio_blk_outhdr)}, {PAYLOAD, 100, reads},
          {PAYLOAD + 100, size - 100, reads}, {STATUS, 1, true});
    driver_notify();
    virtio_drain(&block.device);
    bool is_good = *(uint8_t *)ram(STATUS) == VIRTIO_BLK_S_OK;
    assert_int_equal(driver_take(0), !reads ? 1 : is_good ? size + 1 : 0);
    return *(uint8_t *)ram(STATUS);
}

static void a_layered_disk_reads_as_a_flat_one_and_spares_its_base(void **unused) {
    static uint8_t model[sizeof base];
    start(true);
    memcpy(model, base, sizeof base);

    for (int round = 0; round < 400; round++) {
        size_t first = random_below(BLOCKS),
               size = BLOCK * (1 + random_below(MIN(BLOCKS - first, 6)));
        bool writes = random_below(8) == 0;
        random_fill(ram(PAYLOAD), size);
        if (writes)
            memcpy(model + first * BLOCK, ram(PAYLOAD), size);
        assert_int_equal(
            request(writes ? VIRTIO_BLK_T_OUT : VIRTIO_BLK_T_IN, first * SECTORS_PER_BLOCK, size),
            VIRTIO_BLK_S_OK);
        assert_memory_equal(ram(PAYLOAD), model + first * BLOCK, size);
    }

    AUTO_CLOSE int fd = open("base", O_RDONLY | O_CLOEXEC);
    assert_int_equal(read_all_at(fd, model, sizeof model, 0), 0);
    assert_memory_equal(model, base, sizeof base);
}

/* Its file ends halfway through the disk. */
static void start_mapped(void) {
    random_fill(base, sizeof base);
    struct disk disk = {.size = sizeof base, .file_sizes = {sizeof base / 2}, .mapped_layers = 1};
    assert_int_equal(disk_push_layer(&disk, make_file("base", base, sizeof base / 2)), 0);
    start_with(&disk);
}

/* Each part is whole blocks, and a random one of those sizes that are copied or mapped. */
static uint8_t read_in_parts(size_t first, struct part parts[static 3]) {
    *(struct virtio_blk_outhdr *)ram(DATA) =
        (struct virtio_blk_outhdr){VIRTIO_BLK_T_IN, 0, first * SECTORS_PER_BLOCK};
    for (size_t i = 0; i < 3; i++)
        parts[i] = (struct part){PAYLOAD + (20 * i + random_below(8)) * BLOCK +
                                     (random_below(6) == 0 ? 100 : 0),
                                 (1 + random_below(8)) * BLOCK, true};
    OFFER(0, {DATA, sizeof(struct virtio_blk_outhdr)}, parts[0], parts[1], parts[2],
          {STATUS, 1, true});
    driver_notify();
    virtio_drain(&block.device);
    driver_take(0);
    return *(uint8_t *)ram(STATUS);
}

static void reads_that_are_mapped_equal_those_that_are_copied(void **unused) {
    static uint8_t model[64 * BLOCK];
    struct part parts[3];
    start_mapped();
    for (int round = 0; round < 300; round++) {
        size_t offset = random_below(8) * BLOCK;
        random_fill(model, sizeof model);
        memcpy(ram(PAYLOAD), model, sizeof model);
        assert_int_equal(read_in_parts(offset / BLOCK, parts), VIRTIO_BLK_S_OK);
        for (size_t i = 0; i < ARRAY_SIZE(parts); offset += parts[i++].size)
            memcpy(model + (parts[i].address - PAYLOAD), base + offset, parts[i].size);
        assert_memory_equal(ram(PAYLOAD), model, sizeof model);
    }
    assert_in_range(memory.cut_count, 2, 64);

    for (int round = 0; round < 20; round++) {
        assert_int_equal(read_in_parts(BLOCKS / 2 - 2, parts), VIRTIO_BLK_S_IOERR);
        memcpy(model, ram(PAYLOAD), sizeof model);
    }
}

static void a_guest_cannot_cut_its_memory_into_ever_more_pieces(void **unused) {
    struct guest_memory large;
    AUTO_CLOSE int fd = make_file("page", base, BLOCK);
    assert_int_equal(guest_memory_init(&large, 256 * MIB, GIB, GIB), 0);
    uint64_t mapped = 0;
    for (uint64_t offset = 0; offset < large.size; offset += 2 * BLOCK)
        mapped += guest_memory_map_file(&large, large.mapping + offset, BLOCK, fd, 0);
    assert_int_equal(mapped, 8192);
    assert_int_equal(guest_memory_discard(&large, 0, large.size), 0);
    assert_true(guest_memory_map_file(&large, large.mapping, BLOCK, fd, 0));
}

static void a_request_off_the_disk_or_off_a_block_is_an_error(void **unused) {
    start(true);
    const uint64_t end = (uint64_t)BLOCKS * SECTORS_PER_BLOCK;
    assert_int_equal(request(VIRTIO_BLK_T_OUT, end, BLOCK), VIRTIO_BLK_S_IOERR);
    assert_int_equal(request(VIRTIO_BLK_T_OUT, end - SECTORS_PER_BLOCK, 2 * BLOCK),
                     VIRTIO_BLK_S_IOERR);
    assert_int_equal(request(VIRTIO_BLK_T_IN, (uint64_t)1 << 55, BLOCK), VIRTIO_BLK_S_IOERR);
    assert_int_equal(request(VIRTIO_BLK_T_IN, 1, BLOCK), VIRTIO_BLK_S_IOERR);
    assert_int_equal(request(VIRTIO_BLK_T_IN, 0, 512), VIRTIO_BLK_S_IOERR);
    assert_int_equal(request(VIRTIO_BLK_T_DISCARD, 0, BLOCK), VIRTIO_BLK_S_UNSUPP);
}

static void a_read_only_disk_takes_no_write(void **unused) {
    start(false);
    assert_int_equal(request(VIRTIO_BLK_T_OUT, 0, BLOCK), VIRTIO_BLK_S_IOERR);
    assert_int_equal(request(VIRTIO_BLK_T_IN, 0, BLOCK), VIRTIO_BLK_S_OK);
}

static void a_request_with_no_room_for_its_status_stops_the_device(void **unused) {
    start(true);
    OFFER(0, {DATA, sizeof(struct virtio_blk_outhdr)});
    driver_notify();
    assert_true(driver_sees_failure());
}

/* Each block that is read raises the ring's index and names the next block, so the guest need not
 * even run. */
static void a_queue_that_feeds_itself_does_not_hold_the_device(void **unused) {
    enum {
        COUNT = 4 * QUEUE_SIZE_MAX,
        STEERING = sizeof(uint16_t) + sizeof(uint64_t)
    };
    AUTO_CLOSE int fd = make_file("steering", "", 0);
    for (uint64_t i = 0; i < COUNT; i++) {
        uint8_t data[BLOCK] = {0};
        memcpy(mempcpy(data, &(uint16_t){i + 2}, 2), &(uint64_t){(i + 1) * SECTORS_PER_BLOCK}, 8);
        assert_int_equal(write_all(fd, data, sizeof data), 0);
    }
    struct disk disk = {.size = COUNT * BLOCK};
    assert_int_equal(disk_push_layer(&disk, dup(fd)), 0);
    start_with(&disk);
    uint64_t index = (uint8_t *)&driver_ring(0).avail->idx - memory.mapping;
    OFFER(0, {DATA, sizeof(struct virtio_blk_outhdr)}, {index, 2, true}, {DATA + 8, 8, true},
          {PAYLOAD, BLOCK - STEERING, true}, {STATUS, 1, true});

    virtio_process(&block.device);

    assert_in_range(driver_ring(0).used->idx + !!block.busy, 1, QUEUE_SIZE_MAX);
    virtio_drain(&block.device);
}

static int submit_directly(int opcode, unsigned flags) {
    struct io_uring_sqe *entry = io_uring_get_sqe(&block.ring);
    io_uring_prep_rw(opcode, entry, 0, NULL, 0, 0);
    io_uring_sqe_set_flags(entry, flags);
    struct io_uring_cqe *completion;
    io_uring_submit(&block.ring);
    assert_int_equal(io_uring_wait_cqe(&block.ring, &completion), 0);
    int result = completion->res;
    io_uring_cqe_seen(&block.ring, completion);
    return result;
}

static void the_ring_can_do_nothing_but_read_and_write_the_disk(void **unused) {
    start(true);
    assert_int_equal(submit_directly(IORING_OP_READV, IOSQE_FIXED_FILE), 0);
    assert_int_equal(submit_directly(IORING_OP_READV, 0), -EACCES);
    assert_int_equal(submit_directly(IORING_OP_OPENAT, IOSQE_FIXED_FILE), -EACCES);
}

UNIT_TESTS(TEST(a_layered_disk_reads_as_a_flat_one_and_spares_its_base),
           TEST(reads_that_are_mapped_equal_those_that_are_copied),
           TEST(a_guest_cannot_cut_its_memory_into_ever_more_pieces),
           TEST(a_request_off_the_disk_or_off_a_block_is_an_error),
           TEST(a_read_only_disk_takes_no_write),
           TEST(a_request_with_no_room_for_its_status_stops_the_device),
           TEST(a_queue_that_feeds_itself_does_not_hold_the_device),
           TEST(the_ring_can_do_nothing_but_read_and_write_the_disk))
