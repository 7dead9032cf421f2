/* The files of a snapshot: as the VMM writes and maps them, and as the core seals them. */
#include <fcntl.h>
#include <sys/stat.h>

#include "core/sandbox/kvm/base_files.h"
#include "jailed/vmm/memory_layer.h"
#include "jailed/vmm/state.h"
#include "lib/io.h"
#include "support.h"

#define RAM_BYTES (9 * MIB)

static const struct digest inputs = {{1}};

static void clones_see_the_saved_memory_and_not_each_others_writes(void **unused) {
    struct guest_memory saved, clones[2];
    assert_int_equal(guest_memory_init(&saved, RAM_BYTES, 4 * MIB, 16 * MIB), 0);
    const uint64_t places[] = {0, 2 * MIB - 3, 21 * MIB - 8};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        assert_true(guest_memory_write(&saved, places[i], "mayflies", 8));

    AUTO_CLOSE int fd = make_file("memory", saved.mapping, RAM_BYTES);
    struct memory_layer layer;
    memory_layer_mark(&layer, &saved);
    assert_int_equal(layer.chunks[0], 0x13);

    for (size_t i = 0; i < ARRAY_SIZE(clones); i++) {
        assert_int_equal(guest_memory_init(&clones[i], RAM_BYTES, 4 * MIB, 16 * MIB), 0);
        assert_int_equal(memory_layer_map(&layer, &(struct memory_layer){0}, &clones[i], fd), 0);
        assert_memory_equal(clones[i].mapping, saved.mapping, RAM_BYTES);
        memset(clones[i].mapping, 7, RAM_BYTES);
    }
}

static int load(int fd, void *data, size_t size) {
    struct state state;
    state_begin(&state, fd, true);
    state_bytes(&state, data, size);
    return state_end(&state);
}

static void a_state_file_of_another_version_or_length_is_refused(void **unused) {
    static uint8_t saved[20000], loaded[sizeof saved + 1];
    random_fill(saved, sizeof saved);
    AUTO_CLOSE int fd = make_file("state", "", 0);
    struct state state;
    state_begin(&state, fd, false);
    STATE_FIELD(&state, saved);
    assert_int_equal(state_end(&state), 0);

    assert_int_equal(load(fd, loaded, sizeof saved), 0);
    assert_memory_equal(loaded, saved, sizeof saved);
    assert_int_equal(load(fd, loaded, sizeof loaded), -ENODATA);
    write_all_at(fd, &(uint8_t){STATE_FORMAT_OLDEST}, 1, sizeof(uint64_t));
    assert_int_equal(load(fd, loaded, sizeof saved), 0);
    write_all_at(fd, &(uint8_t){STATE_FORMAT_VERSION + 1}, 1, sizeof(uint64_t));
    assert_int_equal(load(fd, loaded, sizeof saved), -ENOTSUP);
}

/* Returns the memory file, which has data at both ends of a hole. */
static int make_sealed(void) {
    struct failure failure;
    assert_int_equal(base_files_load_key("key", &failure), 0);
    mkdir("base", 0700);
    close(make_file("base/state", "state", 5));
    close(make_file("base/disk", "disk", 4));
    int fd = make_file("base/memory", "low", 3);
    write_all_at(fd, "high", 4, 64 * MIB);

    struct base_files base_files;
    assert_int_equal(base_files_seal("base", &inputs, &base_files), 0);
    base_files_close(&base_files);
    return fd;
}

static int try_open(const struct digest *wanted) {
    struct base_files base_files;
    int result = base_files_open("base", wanted, &base_files);
    if (result == 0)
        base_files_close(&base_files);
    return result;
}

static void any_change_to_a_sealed_snapshot_is_found(void **unused) {
    const uint64_t places[] = {0, 5 * MIB, 64 * MIB + 3, 64 * MIB + 4};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        AUTO_CLOSE int fd = make_sealed();
        assert_int_equal(try_open(&inputs), 0);
        write_all_at(fd, "!", 1, places[i]);
        assert_int_equal(try_open(&inputs), -EBADMSG);
    }

    close(make_sealed());
    unlink("base/disk");
    assert_int_equal(try_open(&inputs), -EBADMSG);
    unlink("base/seal");
    assert_int_equal(try_open(&inputs), -ENOENT);
}

static void a_snapshot_of_other_inputs_or_another_key_is_refused(void **unused) {
    struct failure failure;
    close(make_sealed());
    assert_int_equal(try_open(&(struct digest){{2}}), -ESTALE);
    assert_int_equal(base_files_load_key("another key", &failure), 0);
    assert_int_equal(try_open(&inputs), -EBADMSG);
}

static void a_copy_that_fills_the_holes_is_still_authentic(void **unused) {
    static const char zeros[MIB];
    AUTO_CLOSE int fd = make_sealed();
    write_all_at(fd, zeros, sizeof zeros, MIB);
    assert_int_equal(try_open(&inputs), 0);
}

UNIT_TESTS(TEST(clones_see_the_saved_memory_and_not_each_others_writes),
           TEST(a_state_file_of_another_version_or_length_is_refused),
           TEST(any_change_to_a_sealed_snapshot_is_found),
           TEST(a_snapshot_of_other_inputs_or_another_key_is_refused),
           TEST(a_copy_that_fills_the_holes_is_still_authentic))
