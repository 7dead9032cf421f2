#include "jailed/importer/trees.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/program.h"
#include "lib/text.h"

#define PIECE (256 * KIB)
/* What an entry counts as, besides its data. */
#define ENTRY_BYTES ((int64_t)(4 * KIB))
#define PATH_BYTES_MAX 4000

static void free_archive(struct archive **archive) {
    archive_free(*archive);
}
#define AUTO_ARCHIVE __attribute__((cleanup(free_archive)))

struct source {
    const struct buffer *lead;
    int fd;
};

int run_tool(const char *package, const char *const *argv, struct buffer *output,
             struct failure *failure) {
    AUTO_BUFFER struct buffer unused = {0};
    return access(argv[0], X_OK) < 0
               ? fail(failure, -ENOSYS, "this host has no %s. Install %s", argv[0], package)
               : program_capture(argv, output ?: &unused, failure);
}

static int fail_too_large(uint64_t most, struct failure *failure) {
    return fail(failure, -EFBIG, "it takes more than the %lu bytes that are left for it", most);
}

static ssize_t read_source(struct source *source, const void **ret_data) {
    static char piece[PIECE];
    const struct buffer *lead = source->lead;
    source->lead = NULL;
    *ret_data = lead && lead->size > 0 ? lead->data : piece;
    return lead && lead->size > 0 ? (ssize_t)lead->size : read(source->fd, piece, sizeof piece);
}

int64_t save_input(const struct buffer *lead, int input, const char *path, uint64_t most,
                   struct failure *failure) {
    static const char zeros[PIECE];
    struct source source = {lead, input};
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    const void *data;
    uint64_t total = 0;
    for (ssize_t size; (size = read_source(&source, &data)) != 0; total += size) {
        if (size > 0 && total + size > most)
            return fail_too_large(most, failure);
        if (size < 0 ||
            (memcmp(data, zeros, size) != 0 && write_all_at(file, data, size, total) < 0))
            return fail_errno(failure, "cannot store it");
    }
    return ftruncate(file, (off_t)total) < 0 ? fail_errno(failure, "cannot store it")
                                             : (int64_t)total;
}

static la_ssize_t read_piece(struct archive *archive, void *source, const void **ret_data) {
    return read_source(source, ret_data);
}

static int fail_archive(struct archive *archive, const char *what, struct failure *failure) {
    return fail(failure, archive_errno(archive) == ENOSPC ? -ENOSPC : -EINVAL, "%.200s: %s", what,
                archive_error_string(archive) ?: "it is damaged");
}

/* Returns whether it is to be unpacked at all. */
static bool adjust(struct archive_entry *entry, bool is_public) {
    const char *name = archive_entry_pathname(entry) ?: "", *target = archive_entry_hardlink(entry);
    AUTO_FREE char *place = format_string(ROOT "/%s", name),
                   *link = format_string(ROOT "/%s", target ?: "");
    archive_entry_copy_pathname(entry, place);
    if (target)
        archive_entry_copy_hardlink(entry, link);
    mode_t type = archive_entry_filetype(entry);
    if (is_public)
        archive_entry_set_perm(
            entry, type == AE_IFDIR || archive_entry_perm(entry) & S_IXUSR ? 0755 : 0644);
    return target || type == AE_IFREG || type == AE_IFDIR || type == AE_IFLNK;
}

/* The folders above it that no entry has made. */
static int64_t count_missing_parents(const char *path) {
    AUTO_FREE char *copy = copy_string(path);
    int64_t count = 0;
    for (char *slash; (slash = strrchr(copy, '/')); count++) {
        *slash = '\0';
        if (access(copy, F_OK) == 0)
            break;
    }
    return count;
}

/* Returns the bytes that are left of `room`. */
static int64_t unpack_entry(struct archive *reader, struct archive *disk,
                            struct archive_entry *entry, int64_t room, struct failure *failure) {
    const char *name = archive_entry_pathname(entry) + strlen(ROOT "/");
    if (strlen(name) > PATH_BYTES_MAX)
        return fail(failure, -EINVAL, "%.200s...: a path may have %d bytes", name, PATH_BYTES_MAX);
    room -= ENTRY_BYTES * count_missing_parents(archive_entry_pathname(entry));
    if (archive_write_header(disk, entry) < ARCHIVE_WARN)
        return fail_archive(disk, name, failure);
    const void *data;
    size_t size;
    la_int64_t offset, end = 0;
    int status = ARCHIVE_OK;
    for (room -= ENTRY_BYTES;
         room >= 0 &&
         (status = archive_read_data_block(reader, &data, &size, &offset)) == ARCHIVE_OK;
         end = offset + (int64_t)size) {
        /* A piece after a hole begins a block of its own. */
        room -= (int64_t)size + (offset == end ? 0 : ENTRY_BYTES);
        if (archive_write_data_block(disk, data, size, offset) < 0)
            return fail_archive(disk, name, failure);
    }
    if (room < 0)
        return -EFBIG;
    if (status != ARCHIVE_EOF)
        return fail_archive(reader, name, failure);
    return archive_write_finish_entry(disk) < ARCHIVE_OK ? fail_archive(disk, name, failure) : room;
}

int64_t unpack_tar(const struct buffer *lead, int input, bool is_public, uint64_t most,
                   struct failure *failure) {
    struct source source = {lead, input};
    AUTO_ARCHIVE struct archive *reader = archive_read_new(), *disk = archive_write_disk_new();
    /* The library's own gzip does not check the checksum. */
    archive_read_support_filter_program_signature(reader, "gzip -d", "\x1f\x8b", 2);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_format_tar(reader);
    archive_write_disk_set_options(
        disk, ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_SECURE_SYMLINKS |
                  ARCHIVE_EXTRACT_SECURE_NODOTDOT | (is_public ? 0 : ARCHIVE_EXTRACT_OWNER));
    if (mkdir(ROOT, 0755) < 0 ||
        archive_read_open(reader, &source, NULL, read_piece, NULL) != ARCHIVE_OK)
        return fail_archive(reader, "it is no tar", failure);

    int64_t room = (int64_t)most;
    struct archive_entry *entry;
    for (int status;
         room >= 0 && (status = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail_archive(reader, "the archive is damaged", failure);
        room = adjust(entry, is_public) ? unpack_entry(reader, disk, entry, room, failure) : room;
    }
    if (room < 0)
        return room == -EFBIG ? fail_too_large(most, failure) : room;
    /* Whoever sends it must be able to send its padding too. */
    for (const void *padding; read_source(&source, &padding) > 0;) {
    }
    if (archive_read_close(reader) != ARCHIVE_OK)
        return fail_archive(reader, "the archive is damaged", failure);
    return archive_write_close(disk) < ARCHIVE_WARN
               ? fail_archive(disk, "cannot finish the folders", failure)
               : (int64_t)most - room;
}
