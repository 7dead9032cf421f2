/* The process exits after one archive, so nothing here is freed. */
#include "guest-agent/files/archives.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>

#include "guest-agent/files/channel.h"
#include "guest-agent/files/gunzip.h"
#include "guest-agent/files/names.h"
#include "lib/change_archive.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"
#include "lib/utf8.h"

/* An archive's size is bounded by the disk, and this bounds the time spent on empty entries. */
#define ENTRIES_MAX 1000000
#define DAMAGED "the upload is damaged, or was cut short"
#define ZIP_SIGNATURE "PK\3\4"

/* The start of the upload, read ahead to tell its format. */
static struct buffer lead;
static bool is_gzip;
static struct archive *decompressor; /* for any other compression */

static la_ssize_t send_piece(struct archive *archive, void *unused, const void *data, size_t size) {
    return channel_send(data, size) < 0 ? -1 : (la_ssize_t)size;
}

void archive_open_channel(struct archive *tar) {
    archive_write_set_bytes_per_block(tar, AGENT_DATA_MAX);
    archive_write_set_bytes_in_last_block(tar, 1);
    archive_write_open(tar, NULL, NULL, send_piece, NULL);
}

static int pack_entry(struct archive *disk, struct archive *tar, struct archive_entry *entry,
                      struct failure *failure) {
    static char piece[AGENT_DATA_MAX];
    const char *name = after_prefix(archive_entry_pathname(entry), "./");
    /* The folder itself is no entry, and tar has no way to hold a socket. */
    if (!name || archive_entry_filetype(entry) == AE_IFSOCK)
        return 0;
    archive_entry_copy_pathname(entry, strdupa(name));
    if (archive_write_header(tar, entry) < ARCHIVE_WARN)
        return fail_archive(failure, tar, archive_entry_pathname(entry));

    for (la_ssize_t size; (size = archive_read_data(disk, piece, sizeof piece)) != 0;)
        if (size < 0 || archive_write_data(tar, piece, size) < 0)
            return fail_archive(failure, size < 0 ? disk : tar, archive_entry_pathname(entry));
    return 0;
}

int archive_pack_here(struct failure *failure) {
    struct archive *disk = archive_read_disk_new(), *tar = archive_write_new();
    archive_read_disk_set_behavior(disk, ARCHIVE_READDISK_NO_TRAVERSE_MOUNTS |
                                             ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL |
                                             ARCHIVE_READDISK_NO_FFLAGS);
    /* This format takes names as bytes, of any length. */
    archive_write_set_format_gnutar(tar);
    archive_open_channel(tar);

    int status = archive_read_disk_open(disk, ".");
    struct archive_entry *entry;
    while (status >= ARCHIVE_WARN &&
           (status = archive_read_next_header(disk, &entry)) >= ARCHIVE_WARN &&
           status != ARCHIVE_EOF) {
        archive_read_disk_descend(disk);
        if (pack_entry(disk, tar, entry, failure) < 0)
            return failure->error;
    }
    if (status != ARCHIVE_EOF)
        return fail_archive(failure, disk, "cannot read the folder");
    return archive_write_close(tar) == ARCHIVE_OK ? channel_end() : -EPIPE;
}

static ssize_t receive_raw(const void **ret_data) {
    size_t size = lead.size;
    if (size == 0)
        return channel_receive(ret_data);
    *ret_data = lead.data;
    buffer_consume(&lead, size);
    return (ssize_t)size;
}

static la_ssize_t receive_compressed(struct archive *archive, void *unused, const void **ret_data) {
    ssize_t size = receive_raw(ret_data);
    return size < 0 ? ARCHIVE_FATAL : size;
}

static ssize_t receive_plain(const void **ret_data) {
    if (!decompressor)
        return is_gzip ? gunzip_next(receive_raw, ret_data) : receive_raw(ret_data);
    size_t size = 0;
    int status = archive_read_data_block(decompressor, ret_data, &size, &(la_int64_t){0});
    return status == ARCHIVE_EOF ? 0 : status == ARCHIVE_OK ? (ssize_t)size : -EBADMSG;
}

/* Apart from the tar's reader, which would stop short of the checksum. */
static bool open_decompressor(void) {
    struct archive_entry *entry;
    decompressor = archive_read_new();
    archive_read_support_filter_bzip2(decompressor);
    archive_read_support_filter_xz(decompressor);
    archive_read_support_filter_zstd(decompressor);
    archive_read_support_format_raw(decompressor);
    return archive_read_open(decompressor, NULL, NULL, receive_compressed, NULL) == ARCHIVE_OK &&
           archive_read_next_header(decompressor, &entry) == ARCHIVE_OK;
}

static la_ssize_t receive_piece(struct archive *archive, void *unused, const void **ret_data) {
    ssize_t size = receive_plain(ret_data);
    if (size < 0)
        archive_set_error(archive, EINVAL, DAMAGED);
    return size < 0 ? ARCHIVE_FATAL : size;
}

static bool begins_with(const char *signature) {
    return lead.size >= strlen(signature) && memcmp(lead.data, signature, strlen(signature)) == 0;
}

/* A zip has its modes and links at its end, so it is stored first. A tar streams. */
static int open_upload(struct archive *reader, struct failure *failure) {
    const void *data;
    for (ssize_t size; lead.size < strlen(ZIP_SIGNATURE) && (size = channel_receive(&data)) > 0;)
        buffer_append(&lead, data, size);

    int status;
    is_gzip = begins_with(GZIP_SIGNATURE);
    if ((begins_with("BZh") ||
         begins_with("\xfd"
                     "7zX") ||
         begins_with("\x28\xb5\x2f\xfd") || begins_with("\x50\x2a\x4d\x18")) &&
        !open_decompressor())
        return fail(failure, -EINVAL, DAMAGED);
    if (!decompressor && begins_with(ZIP_SIGNATURE)) {
        char name[] = "zip-XXXXXX";
        int fd = mkostemp(name, O_CLOEXEC);
        int result = fd < 0 || unlink(name) < 0 ? -errno : write_all(fd, lead.data, lead.size);
        if (result < 0 || (result = channel_receive_into(fd)) < 0)
            return fail_because(failure, result, "cannot store the zip");
        lseek(fd, 0, SEEK_SET);
        buffer_free(&lead);
        archive_read_support_format_zip_seekable(reader);
        status = archive_read_open_fd(reader, fd, AGENT_DATA_MAX);
    } else {
        archive_read_support_format_tar(reader);
        archive_read_support_format_zip_streamable(reader); /* an empty one */
        status = archive_read_open(reader, NULL, NULL, receive_piece, NULL);
    }
    return status == ARCHIVE_OK ? 0 : fail_archive(failure, reader, "the body is no zip or tar");
}

/* A zip's name is in code page 437 unless it is marked as UTF-8. Some programs leave out the mark.
 */
static void read_zip_name(struct archive_entry *entry) {
    const char *given = archive_entry_pathname(entry);
    if (!given || utf8_is_valid(given, strlen(given)))
        return;
    AUTO_FREE char *name = name_from_code_page_437(given);
    for (char *next = strchr(name, '/') ? NULL : name; next && (next = strchr(next, '\\'));)
        *next = '/';
    archive_entry_copy_pathname(entry, name);
}

int archive_unpack_here(struct failure *failure) {
    struct archive *reader = archive_read_new(), *disk = archive_write_disk_new();
    archive_write_disk_set_options(disk, ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_SYMLINKS |
                                             ARCHIVE_EXTRACT_SECURE_NODOTDOT |
                                             ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS);
    if (open_upload(reader, failure) < 0)
        return failure->error;

    struct archive_entry *entry;
    int status;
    for (int count = 0; (status = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail_archive(failure, reader, "the archive is damaged");
        if (++count > ENTRIES_MAX)
            return fail(failure, -EFBIG, "an archive may have at most %d entries", ENTRIES_MAX);
        if (archive_format(reader) == ARCHIVE_FORMAT_ZIP)
            read_zip_name(entry);
        if (archive_unpack_entry(reader, disk, entry, failure) < 0)
            return failure->error;
    }
    if (archive_write_close(disk) < ARCHIVE_WARN)
        return fail_archive(failure, disk, "cannot finish the folders");

    /* Padding and a checksum may follow; and an upload that was cut short must not count. */
    const void *padding;
    ssize_t size;
    while ((size = receive_plain(&padding)) > 0) {
    }
    return size < 0 ? fail(failure, -EINVAL, DAMAGED) : 0;
}
