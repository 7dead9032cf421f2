#include "cli/folders.h"

#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/json.h"
#include "lib/text.h"

#define PIECE (64 * KIB)

/* The library's words can hold a name from the tar, which could steer a terminal. */
static int fail_archive(struct failure *failure, struct archive *archive, const char *what) {
    AUTO_JSON json_t *words = json_repaired_string(archive_error_string(archive) ?: "damaged");
    AUTO_FREE char *quoted = json_dumps(words, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    int error = archive_errno(archive);
    return error > 0 && error != EILSEQ ? fail_because(failure, -error, "%s: %.300s", what, quoted)
                                        : fail(failure, -EIO, "%s: %.300s", what, quoted);
}

static la_ssize_t keep(struct archive *tar, void *ready, const void *data, size_t size) {
    buffer_append(ready, data, size);
    return (la_ssize_t)size;
}

static bool is_left_out(struct entry_filter filter, const char *path, mode_t type) {
    return filter.leaves_out &&
           filter.leaves_out(filter.userdata, after_prefix(path, "./") ?: path, type);
}

int packer_open(struct packer *packer, const char *folder, struct entry_filter filter,
                struct failure *failure) {
    AUTO_FREE char *top = format_string("%s/.", folder);
    *packer = (struct packer){archive_read_disk_new(), archive_write_new(), strlen(top),
                              .folder = folder, .filter = filter};
    archive_read_disk_set_behavior(packer->disk, ARCHIVE_READDISK_NO_XATTR |
                                                     ARCHIVE_READDISK_NO_ACL |
                                                     ARCHIVE_READDISK_NO_FFLAGS);
    archive_write_set_format_gnutar(packer->tar);
    archive_write_open(packer->tar, &packer->ready, NULL, keep, NULL);
    return archive_read_disk_open(packer->disk, top) < ARCHIVE_WARN
               ? fail_archive(failure, packer->disk, "cannot read the folder")
               : 0;
}

static int pack_next_entry(struct packer *packer, struct failure *failure) {
    struct archive_entry *entry;
    int status = archive_read_next_header(packer->disk, &entry);
    packer->has_ended = status == ARCHIVE_EOF;
    if (packer->has_ended)
        return archive_write_close(packer->tar) == ARCHIVE_OK
                   ? 0
                   : fail_archive(failure, packer->tar, "cannot pack");
    if (status < ARCHIVE_WARN)
        return fail_archive(failure, packer->disk, "cannot read the folder");
    const char *path = archive_entry_pathname(entry);
    mode_t type = archive_entry_filetype(entry);
    if (strlen(path) > packer->prefix &&
        is_left_out(packer->filter, path + packer->prefix + 1, type))
        return 0;
    archive_read_disk_descend(packer->disk);
    if (strlen(path) <= packer->prefix ||
        (type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK))
        return 0;
    AUTO_FREE char *name = copy_string(path + packer->prefix + 1);
    archive_entry_copy_pathname(entry, name);
    packer->is_in_file = type == AE_IFREG;
    return archive_write_header(packer->tar, entry) < ARCHIVE_WARN
               ? fail_archive(failure, packer->tar, "cannot pack")
               : 0;
}

static int pack_next_piece(struct packer *packer, struct failure *failure) {
    char piece[PIECE];
    la_ssize_t size = archive_read_data(packer->disk, piece, sizeof piece);
    packer->is_in_file = size > 0;
    if (size < 0)
        return fail_archive(failure, packer->disk, "cannot read the folder");
    return archive_write_data(packer->tar, piece, size) < 0
               ? fail_archive(failure, packer->tar, "cannot pack")
               : 0;
}

ssize_t packer_read(struct packer *packer, char *room, size_t capacity, struct failure *failure) {
    while (packer->ready.size < capacity && !packer->has_ended)
        if ((packer->is_in_file ? pack_next_piece : pack_next_entry)(packer, failure) < 0)
            return failure->error;
    size_t size = MIN(capacity, packer->ready.size);
    memcpy(room, packer->ready.data, size);
    buffer_consume(&packer->ready, size);
    return (ssize_t)size;
}

void packer_close(struct packer *packer) {
    archive_read_free(packer->disk);
    /* Or it would pad a file that was cut short to its whole size. */
    archive_write_fail(packer->tar);
    archive_write_free(packer->tar);
    buffer_free(&packer->ready);
}

int packer_rewind(struct packer *packer, struct failure *failure) {
    packer_close(packer);
    return packer_open(packer, packer->folder, packer->filter, failure);
}

static int unpack_here(struct archive *reader, struct entry_filter filter,
                       struct failure *failure) {
    static const int options = ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_SYMLINKS |
                               ARCHIVE_EXTRACT_SECURE_NODOTDOT |
                               ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS;
    struct archive_entry *entry;
    for (int status; (status = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
        if (status < ARCHIVE_WARN)
            return fail_archive(failure, reader, "the folder's tar is damaged");
        mode_t type = archive_entry_filetype(entry);
        if ((type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK &&
             !archive_entry_hardlink(entry)) ||
            is_left_out(filter, archive_entry_pathname(entry) ?: "", type))
            continue;
        archive_entry_set_perm(entry, archive_entry_perm(entry) & ACCESSPERMS);
        if (archive_read_extract(reader, entry, options) != ARCHIVE_OK)
            return fail_archive(failure, reader, "cannot unpack the folder");
    }
    return 0;
}

int folder_unpack(int tar, const char *folder, struct entry_filter filter,
                  struct failure *failure) {
    AUTO_CLOSE int before = open(".", O_PATH | O_CLOEXEC);
    if (before < 0 || (mkdir(folder, ACCESSPERMS) < 0 && errno != EEXIST) || chdir(folder) < 0)
        return fail_errno(failure, "cannot write %s", folder);
    struct archive *reader = archive_read_new();
    archive_read_support_format_tar(reader);
    int result = archive_read_open_fd(reader, tar, PIECE) == ARCHIVE_OK
                     ? unpack_here(reader, filter, failure)
                     : fail_archive(failure, reader, "the folder's tar is damaged");
    archive_read_free(reader);
    return fchdir(before) < 0 ? fail_errno(failure, "cannot go back from %s", folder) : result;
}
