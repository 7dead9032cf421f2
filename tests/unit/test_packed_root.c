/* What one host's importer packs, and another's unpacks, with the host's real tools. */
#include <fcntl.h>
#include <sys/stat.h>

#include "jailed/importer/packed_root.h"
#include "jailed/importer/trees.h"
#include "lib/io.h"
#include "mayfly/importer_protocol.h"
#include "support.h"

static void make_tree(void) {
    remove_tree(ROOT);
    unlink(EROFS_ROOT);
    assert_int_equal(mkdir(ROOT, 0755), 0);
}

static const char *pack(void) {
    struct failure failure;
    const char *name = NULL;
    assert_in_range(pack_root(false, &name, &failure), 1, 4 * MIB);
    return name;
}

static void owners_set_uid_bits_and_times_come_back_from_erofs(void **unused) {
    struct failure failure;
    struct stat status;
    char text[8] = "";
    const uid_t owner = getuid() ?: 1000;
    make_tree();
    AUTO_CLOSE int fd = make_file(ROOT "/sudo", "program", 7);
    assert_true(fchown(fd, owner, -1) == 0 && fchmod(fd, 04755) == 0 &&
                futimens(fd, (struct timespec[]){{1000}, {1000}}) == 0 &&
                link(ROOT "/sudo", ROOT "/twin") == 0 && symlink("twin", ROOT "/link") == 0);

    assert_string_equal(pack(), EROFS_ROOT);
    assert_int_equal(unpack_erofs(EROFS_ROOT, &failure), 0);

    assert_true(stat(ROOT "/link", &status) == 0 &&
                read_text(AT_FDCWD, ROOT "/link", text, sizeof text) == 0);
    assert_string_equal(text, "program");
    assert_int_equal(status.st_mode, S_IFREG | 04755);
    assert_int_equal(status.st_uid, owner);
    assert_int_equal(status.st_mtime, 1000);
}

static void holes_and_hard_links_do_not_swell(void **unused) {
    static char data[MIB];
    make_tree();
    AUTO_CLOSE int sparse = make_file(ROOT "/sparse", "", 0);
    assert_int_equal(ftruncate(sparse, 200 * MIB), 0);
    assert_string_equal(pack(), SQUASHFS_ROOT);

    make_tree();
    random_fill(data, sizeof data);
    close(make_file(ROOT "/0", data, sizeof data));
    for (int i = 1; i < 100; i++) {
        char name[32];
        snprintf(name, sizeof name, ROOT "/%d", i);
        assert_int_equal(link(ROOT "/0", name), 0);
    }
    assert_string_equal(pack(), SQUASHFS_ROOT);
}

UNIT_TESTS(TEST(owners_set_uid_bits_and_times_come_back_from_erofs),
           TEST(holes_and_hard_links_do_not_swell))
