#include "cli/backup/packing.h"

#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"

#define WRITING "cannot write the backup"
#define BLOCK_BYTES MIB

int packing_begin(struct packing *packing, int fd, struct failure *failure) {
    struct archive *archive = packing->archive = archive_write_new();
    hasher_begin(&packing->checksum, NULL);
    /* Names need not be text. */
    return archive_write_set_format_pax(archive) || archive_write_add_filter_zstd(archive) ||
                   archive_write_set_options(archive, "hdrcharset=BINARY,compression-level=1") ||
                   archive_write_set_bytes_in_last_block(archive, 1) ||
                   archive_write_open_fd(archive, fd)
               ? fail_backup(archive, WRITING, failure)
               : 0;
}

static int write_header(struct packing *packing, struct archive_entry *entry,
                        struct failure *failure) {
    checksum_entry(&packing->checksum, entry);
    packing->entries++;
    return archive_write_header(packing->archive, entry) < ARCHIVE_WARN
               ? fail_backup(packing->archive, WRITING, failure)
               : 0;
}

static int write_data(struct packing *packing, const void *data, size_t size,
                      struct failure *failure) {
    hasher_add(&packing->checksum, data, size);
    return archive_write_data(packing->archive, data, size) != (la_ssize_t)size
               ? fail_backup(packing->archive, WRITING, failure)
               : 0;
}

static int begin_file(struct packing *packing, const char *name, int64_t size,
                      struct failure *failure) {
    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, S_IFREG | 0600);
    archive_entry_set_size(entry, size);
    archive_entry_set_mtime(entry, time(NULL), 0);
    int result = write_header(packing, entry, failure);
    archive_entry_free(entry);
    return result;
}

int pack_text(struct packing *packing, const char *name, const char *text,
              struct failure *failure) {
    return begin_file(packing, name, (int64_t)strlen(text), failure)
               ?: write_data(packing, text, strlen(text), failure);
}

int pack_file(struct packing *packing, const char *name, int fd, struct failure *failure) {
    static char block[BLOCK_BYTES];
    struct stat status;
    if (fstat(fd, &status) < 0 || (errno = EINVAL, !S_ISREG(status.st_mode)))
        return fail_errno(failure, "cannot read %s", name);
    int result = begin_file(packing, name, status.st_size, failure);
    for (uint64_t offset = 0; result == 0 && offset < (uint64_t)status.st_size;
         offset += sizeof block) {
        size_t size = MIN(sizeof block, status.st_size - offset);
        result = read_all_at(fd, block, size, offset);
        result = result < 0 ? fail_because(failure, result, "cannot read %s", name)
                            : write_data(packing, block, size, failure);
    }
    return result;
}

/* The writer wants a hole's zeros too, and leaves them out. */
static int copy_data(struct packing *packing, struct archive *disk, struct failure *failure) {
    static const char zeros[BLOCK_BYTES];
    const void *data;
    size_t size;
    int status;
    for (la_int64_t offset, written = 0;
         (status = archive_read_data_block(disk, &data, &size, &offset)) == ARCHIVE_OK;
         written += (la_int64_t)size) {
        for (la_int64_t count; written < offset; written += count)
            if (count = MIN(offset - written, (la_int64_t)sizeof zeros),
                archive_write_data(packing->archive, zeros, count) != count)
                return fail_backup(packing->archive, WRITING, failure);
        if (write_data(packing, data, size, failure) < 0)
            return failure->error;
    }
    return status == ARCHIVE_EOF ? 0 : fail_backup(disk, "cannot read a file", failure);
}

int pack_tree(struct packing *packing, const char *name, const char *path,
              struct failure *failure) {
    AUTO_ARCHIVE struct archive *disk = archive_read_disk_new();
    struct archive_entry_linkresolver *links = archive_entry_linkresolver_new();
    struct archive_entry *entry, *unused;
    archive_entry_linkresolver_set_strategy(links, ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);
    archive_read_disk_set_behavior(disk, ARCHIVE_READDISK_NO_FFLAGS);
    int result = 0, status = archive_read_disk_open(disk, path);
    while (result == 0 && status >= ARCHIVE_WARN &&
           (status = archive_read_next_header(disk, &entry)) >= ARCHIVE_WARN &&
           status != ARCHIVE_EOF) {
        AUTO_FREE char *renamed =
            format_string("%s%s", name, archive_entry_pathname(entry) + strlen(path));
        archive_read_disk_descend(disk);
        if (archive_entry_filetype(entry) == AE_IFSOCK)
            continue;
        archive_entry_copy_pathname(entry, renamed);
        archive_entry_linkify(links, &entry, &unused);
        result = write_header(packing, entry, failure);
        if (result == 0 && archive_entry_filetype(entry) == AE_IFREG &&
            archive_entry_size(entry) > 0)
            result = copy_data(packing, disk, failure);
    }
    archive_entry_linkresolver_free(links);
    return result ?: status == ARCHIVE_EOF ? 0 : fail_backup(disk, path, failure);
}

int packing_end(struct packing *packing, struct failure *failure) {
    const struct digest_text sum = format_digest(hasher_end(&packing->checksum));
    hasher_begin(&packing->checksum, NULL);
    if (pack_text(packing, BACKUP_CHECKSUM, sum.text, failure) < 0)
        return failure->error;
    return archive_write_close(packing->archive) ? fail_backup(packing->archive, WRITING, failure)
                                                 : 0;
}
