/* What the core takes from a keeper, which may be hostile. */
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "core/sandbox/folder.h"
#include "core/sandbox/gvisor/checkpoint.h"
#include "lib/clock.h"
#include "lib/io.h"
#include "support.h"

#define ROOM 1000

static const struct checkpoint_piece whole[] = {{0, 10}, {0, 5}, {1, 7}, {2, 1}, {3, 200}, {4, 0}};

/* Gives the size of each file, if it is accepted. Nothing may be left either way. */
static int receive(const struct checkpoint_piece *pieces, size_t count, off_t *sizes,
                   struct failure *failure) {
    static const char data[ROOM + 1] = "out of luck";
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(write_all(ends[1], &pieces[i], sizeof *pieces)
                             ?: write_all(ends[1], data, MIN(pieces[i].size, sizeof data)),
                         0);
    close(ends[1]);
    assert_int_equal(mkdir(SANDBOXES, 0700), 0);
    struct checkpoint *capture = checkpoint_new(NULL);
    int result = checkpoint_receive(capture, ends[0], ROOM, monotonic_now() + MINUTE, failure);
    for (size_t i = 0; i < CHECKPOINT_FILE_COUNT && result == 0; i++)
        sizes[i] = lseek(capture->files[i], 0, SEEK_END);
    capture_release(&(struct capture *){&capture->capture});
    close(ends[0]);
    assert_int_equal(rmdir(SANDBOXES), 0);
    return result;
}

static void pieces_in_order_make_four_files(void **unused) {
    struct failure failure;
    off_t sizes[CHECKPOINT_FILE_COUNT];
    assert_int_equal(receive(whole, ARRAY_SIZE(whole), sizes, &failure), 0);
    assert_memory_equal(sizes, ((off_t[]){15, 7, 1, 200}), sizeof sizes);
}

static void the_keepers_reason_is_passed_on(void **unused) {
    struct failure failure;
    off_t sizes[CHECKPOINT_FILE_COUNT];
    assert_int_equal(receive((struct checkpoint_piece[]){{0, 3}, {4, 11}}, 2, sizes, &failure),
                     -EBUSY);
    assert_contains(failure.text, "out of luck");
}

static void whatever_is_accepted_has_every_file_and_fits(void **unused) {
    unsigned accepted = 0;
    for (int round = 0; round < 1000; round++) {
        struct checkpoint_piece pieces[ARRAY_SIZE(whole)];
        memcpy(pieces, whole, sizeof whole);
        pieces[random_below(ARRAY_SIZE(pieces))] =
            (struct checkpoint_piece){random_below(9) ? random_below(6) : UINT32_MAX,
                                      random_below(9) ? random_below(ROOM + 2) : UINT32_MAX};
        struct failure failure;
        off_t sizes[CHECKPOINT_FILE_COUNT];
        if (receive(pieces, ARRAY_SIZE(pieces) - !random_below(9), sizes, &failure) < 0)
            continue;
        accepted++;
        assert_true(sizes[0] > 0 && sizes[1] > 0 && sizes[2] > 0 && sizes[3] > 0);
        assert_true(sizes[0] + sizes[1] + sizes[2] + sizes[3] <= ROOM);
    }
    assert_in_range(accepted, 20, 500);
}

UNIT_TESTS(TEST(pieces_in_order_make_four_files), TEST(the_keepers_reason_is_passed_on),
           TEST(whatever_is_accepted_has_every_file_and_fits))
