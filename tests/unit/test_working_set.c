/* A working set, as the core makes it and as a VMM maps it. */
#include <sys/mman.h>

#include "core/sandbox/kvm/working_set_file.h"
#include "jailed/vmm/memory_layer.h"
#include "jailed/vmm/working_set.h"
#include "lib/io.h"
#include "mayfly/working_set_format.h"
#include "support.h"

#define BLOCKS 16
#define TEXT_PAGE (KERNEL_TEXT_START / GUEST_PAGE)

static const struct layer_shape shape = {BLOCKS * LAYER_PAGE, 255 * MIB};
static struct guest_memory saved;
static struct memory_layer base;
static int base_file, set;

/* The base has data in most chunks, and its trial has written to more than a working set takes. */
static void make_working_set(void) {
    struct failure failure;
    AUTO_BUFFER struct buffer extents = {0};
    uint8_t page[GUEST_PAGE];
    assert_int_equal(guest_memory_init(&saved, shape.memory_bytes, GIB, GIB), 0);
    base_file = make_file("memory", "", 0);
    assert_int_equal(ftruncate(base_file, (off_t)shape.memory_bytes), 0);
    extents_add(&extents, &(struct extent){3, 2, EXTENT_DATA}, BLOCKS);
    for (uint64_t at = 0; at < shape.memory_bytes; at += (1 + random_below(600)) * GUEST_PAGE) {
        random_fill(page, sizeof page);
        if (random_below(4) > 0)
            assert_true(guest_memory_write(&saved, at, page, sizeof page) &&
                        write_all_at(base_file, page, sizeof page, at) == 0);
        if (random_below(4) > 0)
            extents_add(&extents, &(struct extent){BLOCKS + at / GUEST_PAGE, 1, EXTENT_DATA},
                        BLOCKS);
    }
    memory_layer_mark(&base, &saved);
    AUTO_CLOSE int layer = make_file("layer", "", 0);
    assert_int_equal(layer_finish(layer, &shape, &extents, &failure), 0);
    set = working_set_file_make(base_file, layer, &shape, &failure);
    assert_true(set >= 0);
}

static void restore(struct guest_memory *clone) {
    struct memory_layer above = {0};
    assert_int_equal(guest_memory_init(clone, shape.memory_bytes, GIB, GIB), 0);
    assert_int_equal(working_set_map(clone, set, true, above.chunks), 0);
    assert_int_equal(memory_layer_map(&base, &above, clone, base_file), 0);
    assert_int_equal(__builtin_popcountl(above.chunks[0]) + __builtin_popcountl(above.chunks[1]),
                     WORKING_SET_CHUNKS_MAX);
}

static void clones_read_as_their_base_and_none_can_change_what_they_share(void **unused) {
    struct guest_memory clones[2];
    make_working_set();
    for (size_t i = 0; i < ARRAY_SIZE(clones); i++) {
        restore(&clones[i]);
        assert_true(memcmp(clones[i].mapping, saved.mapping, saved.size) == 0);
        memset(clones[i].mapping, 7, 32 * MIB);
    }
    assert_true(write_all_at(set, "x", 1, 0) < 0);
    assert_ptr_equal(mmap(NULL, GUEST_PAGE, PROT_WRITE, MAP_SHARED, set, 0), MAP_FAILED);
}

/* Of the first pages of the kernel's text: those that the next layer would have. */
static uint64_t capture(struct guest_memory *clone) {
    assert_int_equal(working_set_collect_dirty(clone, set), 0);
    uint64_t written = clone->dirty.recent.written[TEXT_PAGE / 64];
    dirty_bitmap_seal(&clone->dirty);
    return written;
}

static void a_capture_finds_each_change_to_the_kernels_text(void **unused) {
    struct guest_memory clone;
    make_working_set();
    restore(&clone);
    uint8_t *text = clone.mapping + KERNEL_TEXT_START;
    assert_int_equal(capture(&clone), 0);

    text[3 * GUEST_PAGE - 1] ^= 1;
    assert_int_equal(capture(&clone), 1 << 2);
    text[3 * GUEST_PAGE - 1] ^= 1;
    assert_int_equal(capture(&clone), 1 << 2);

    assert_int_equal(guest_memory_discard(&clone, KERNEL_TEXT_START, GUEST_PAGE), 0);
    memcpy(text, saved.mapping + KERNEL_TEXT_START, GUEST_PAGE);
    assert_int_equal(capture(&clone), 1 << 2 | 1);
}

UNIT_TESTS(TEST(clones_read_as_their_base_and_none_can_change_what_they_share),
           TEST(a_capture_finds_each_change_to_the_kernels_text))
