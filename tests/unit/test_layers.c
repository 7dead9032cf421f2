/* The way of a page from one machine to its copies: marks, capture, layer, and back. */
#include <linux/virtio_balloon.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "core/sandbox/kvm/layers.h"
#include "driver.h"
#include "jailed/vmm/capture.h"
#include "jailed/vmm/layer.h"
#include "jailed/vmm/virtio/balloon.h"
#include "lib/bitmap.h"
#include "lib/cleanup.h"
#include "lib/io.h"

#define PAGES 300
#define BLOCKS 100

static const struct layer_shape shape = {BLOCKS * LAYER_PAGE, PAGES *LAYER_PAGE};

struct machine {
    struct guest_memory memory;
    struct disk disk;
    struct dirty_bitmap dirty;
};

static int new_file(void) {
    static unsigned made;
    char name[32];
    snprintf(name, sizeof name, "file-%u", made++);
    int fd = make_file(name, "", 0);
    assert_int_equal(ftruncate(fd, (off_t)shape.disk_bytes), 0);
    return fd;
}

static void start(struct machine *machine, const int *layers, unsigned count) {
    assert_int_equal(guest_memory_init(&machine->memory, shape.memory_bytes, GIB, GIB), 0);
    assert_int_equal(dirty_bitmap_init(&machine->dirty, BLOCKS), 0);
    machine->disk = (struct disk){.size = shape.disk_bytes, .dirty = &machine->dirty};
    for (unsigned i = 0; i < count + 2; i++)
        assert_int_equal(
            disk_push_layer(&machine->disk, i == 0 || i > count ? new_file() : layers[i - 1]), 0);
    for (unsigned i = 1; i <= count; i++)
        assert_int_equal(layer_apply(&machine->memory, &machine->disk, i, NULL), 0);
}

static void change(struct machine *machine) {
    static uint8_t data[9 * LAYER_PAGE];
    uint64_t size = (1 + random_below(9)) * LAYER_PAGE, kind = random_below(4);
    uint64_t offset = random_below((kind == 0 ? BLOCKS : PAGES) - 8) * LAYER_PAGE;
    random_fill(data, size);
    if (kind == 1)
        memset(data, 0, size / 2);
    if (kind == 0) {
        assert_int_equal(
            write_all_at(machine->disk.fds[machine->disk.layer_count - 1], data, size, offset), 0);
        disk_mark_written(&machine->disk, offset, size);
    } else if (kind == 2) {
        assert_int_equal(guest_memory_discard(&machine->memory, offset, size), 0);
    } else {
        assert_true(guest_memory_write(&machine->memory, offset, data, size));
    }
}

static void read_block(const struct disk *disk, uint64_t block, uint8_t *data) {
    uint64_t size, offset = block * LAYER_PAGE;
    assert_int_equal(read_all_at(disk->fds[disk_locate(disk, offset, LAYER_PAGE, &size)], data,
                                 LAYER_PAGE, offset),
                     0);
}

static void assert_alike(const struct machine *a, const struct machine *b) {
    assert_memory_equal(a->memory.mapping, b->memory.mapping, shape.memory_bytes);
    for (uint64_t block = 0; block < BLOCKS; block++) {
        uint8_t blocks[2][LAYER_PAGE];
        read_block(&a->disk, block, blocks[0]);
        read_block(&b->disk, block, blocks[1]);
        assert_memory_equal(blocks[0], blocks[1], LAYER_PAGE);
    }
}

static int capture(const struct machine *machine, bool is_whole) {
    struct failure failure;
    int ends[2], layer = new_file();
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    pid_t child = fork();
    if (child == 0)
        _exit(capture_send(ends[1], &machine->memory, &machine->disk, is_whole));
    close(ends[1]);
    assert_int_equal(layer_receive(layer, &shape, ends[0], UINT64_MAX, &failure), 0);
    close(ends[0]);
    waitpid(child, NULL, 0);
    return layer;
}

static void a_copy_is_its_original_however_its_layers_were_made(void **unused) {
    static struct machine machines[41];
    struct machine *current = machines;
    int layers[LAYERS_MAX] = {0};
    unsigned count = 0;
    start(current, NULL, 0);
    for (struct machine *copy = machines + 1; copy < machines + ARRAY_SIZE(machines); copy++) {
        for (uint64_t changes = random_below(20); changes > 0; changes--)
            change(current);
        int whole = capture(current, true);
        struct machine flat;
        start(&flat, &whole, 1);
        assert_alike(current, &flat);

        count %= LAYERS_MAX;
        layers[count] = count == 0 ? whole : capture(current, false);
        start(copy, layers, ++count);
        assert_alike(current, copy);
        dirty_bitmap_seal(&current->memory.dirty);
        dirty_bitmap_seal(&current->dirty);
        current = random_below(2) ? copy : current;
    }
}

static int receive(const struct extent *extents, size_t count) {
    struct failure failure;
    AUTO_CLOSE int stream = make_file("stream", extents, count * sizeof *extents),
                   layer = new_file();
    lseek(stream, 0, SEEK_SET);
    return layer_receive(layer, &shape, stream, UINT64_MAX, &failure);
}

static void a_capture_that_lies_is_refused(void **unused) {
    const struct extent good = {BLOCKS + 5, 5, EXTENT_ZERO};
    const struct extent bad[] = {{BLOCKS + 9, 1, EXTENT_ZERO},
                                 {BLOCKS + 10, PAGES, EXTENT_ZERO},
                                 {UINT32_MAX, 2, EXTENT_ZERO},
                                 {BLOCKS + 20, 1, EXTENT_LAZY},
                                 {0, 1, EXTENT_DATA}};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(receive((struct extent[]){good, bad[i], {0}}, 3), -EPROTO);
    assert_int_equal(receive((struct extent[]){{BLOCKS - 1, 2, EXTENT_DATA}}, 1), -EPROTO);
    assert_int_equal(receive((struct extent[]){{0, 1, EXTENT_ZERO}}, 1), -EPROTO);
    assert_int_equal(receive(&good, 1), -ETIMEDOUT);
    assert_int_equal(receive((struct extent[]){good, {0}}, 2), 0);
}

static void the_balloon_gives_back_whole_units_that_are_reported(void **unused) {
    static struct virtio_device balloon;
    balloon_init(&balloon);
    driver_start(&balloon);
    uint8_t *unit = ram(HOLE_END), *below = ram(HOLE_START - 1);
    unit[0] = unit[BALLOON_UNIT - 1] = *below = 1;

    OFFER(BALLOON_INFLATE, {HOLE_END, BALLOON_UNIT, true});
    OFFER(BALLOON_REPORTING, {HOLE_END + 1, BALLOON_UNIT - 1, true},
          {HOLE_END, BALLOON_UNIT - 1, true});
    driver_notify();
    assert_int_equal(driver_take(BALLOON_INFLATE) + driver_take(BALLOON_REPORTING), 0);
    assert_int_equal(unit[0] + unit[BALLOON_UNIT - 1], 2);

    OFFER(BALLOON_REPORTING, {HOLE_END, BALLOON_UNIT, true});
    driver_notify();
    uint64_t count;
    assert_int_equal(unit[0] + unit[BALLOON_UNIT - 1], 0);
    assert_int_equal(*below, 1);
    assert_int_equal(dirty_bitmap_run(&memory.dirty, false, HOLE_START / LAYER_PAGE, &count),
                     PAGE_ZEROED);
    assert_int_equal(count, BALLOON_UNIT / LAYER_PAGE);

    const uint32_t quarter = BALLOON_UNIT / 4;
    unit[0] = 1;
    OFFER(BALLOON_REPORTING, {HOLE_END + quarter, quarter, true}, {HOLE_END, quarter, true},
          {HOLE_END + BALLOON_UNIT / 2, 2 * quarter, true});
    virtio_process(&balloon);
    assert_int_equal(unit[0], 0);
    assert_int_equal(*below, 1);
}

UNIT_TESTS(TEST(a_copy_is_its_original_however_its_layers_were_made),
           TEST(a_capture_that_lies_is_refused),
           TEST(the_balloon_gives_back_whole_units_that_are_reported))
