#include <archive.h>
#include <archive_entry.h>
#include <sys/wait.h>

#include "guest-agent/files/archives.h"
#include "guest-agent/files/channel.h"
#include "support.h"

#define BLOCK 512
#define ENTRIES_MAX 1000000

static char header[BLOCK];
static int entries_left, zeros_left = 2;

/* These stand in for the core, which uploads one entry again and again. */
ssize_t channel_receive(const void **ret_data) {
    static const char zeros[BLOCK];
    *ret_data = entries_left-- > 0 ? header : zeros;
    return *ret_data == header || zeros_left-- > 0 ? BLOCK : 0;
}

int channel_receive_into(int fd) {
    return -EPIPE;
}

int channel_send(const void *data, size_t size) {
    return -EPIPE;
}

int channel_end(void) {
    return -EPIPE;
}

static void make_header(void) {
    char whole[3 * BLOCK];
    size_t used;
    struct archive *tar = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, "folder");
    archive_entry_set_mode(entry, AE_IFDIR | 0755);
    archive_write_set_format_ustar(tar);
    archive_write_open_memory(tar, whole, sizeof whole, &used);
    assert_int_equal(archive_write_header(tar, entry), ARCHIVE_OK);
    archive_write_free(tar);
    archive_entry_free(entry);
    memcpy(header, whole, BLOCK);
}

/* Returns an errno. As in the agent, it takes a process of its own. */
static int unpack(int count) {
    pid_t child = fork();
    if (child == 0) {
        struct failure failure;
        entries_left = count;
        _exit(-archive_unpack_here(&failure));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void an_archive_has_at_most_a_million_entries(void **unused) {
    make_header();
    assert_int_equal(unpack(ENTRIES_MAX), 0);
    assert_int_equal(access("folder/.", F_OK), 0);
    assert_int_equal(unpack(ENTRIES_MAX + 1), EFBIG);
}

UNIT_TESTS(TEST(an_archive_has_at_most_a_million_entries))
