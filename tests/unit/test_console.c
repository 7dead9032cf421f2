#include <sys/stat.h>

#include "core/sandbox/folder.h"
#include "jailed/common/console.h"
#include "support.h"

static void a_flood_keeps_its_end_and_fills_nothing(void **unused) {
    AUTO_BUFFER struct buffer all = {0}, kept = {0};
    mkdir("sandboxes", 0700);
    assert_int_equal(folder_create("flood"), 0);
    struct console console = {make_file("sandboxes/flood/" CONSOLE_FILE, "", 0)};
    for (int line = 0; all.size < 5 * VMM_CONSOLE_RING_BYTES; line++) {
        size_t before = all.size;
        buffer_printf(&all, "%*d\n", (int)random_below(3000), line);
        console_write(&console, all.data + before, all.size - before);
    }

    assert_int_equal(console_read("flood", &kept), 0);
    assert_int_equal(kept.size, VMM_CONSOLE_RING_BYTES);
    assert_memory_equal(kept.data, all.data + all.size - kept.size, kept.size);
    assert_int_equal(lseek(console.fd, 0, SEEK_END), sizeof(struct vmm_console));
}

UNIT_TESTS(TEST(a_flood_keeps_its_end_and_fills_nothing))
