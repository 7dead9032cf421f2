#include "lib/change_archive.h"

#include <archive_entry.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "lib/changes.h"
#include "lib/cleanup.h"
#include "lib/io.h"

#define PIECE_BYTES (64 * KIB)

struct packing {
    struct archive *disk, *tar;
    struct archive_entry_linkresolver *links;
};

int fail_archive(struct failure *failure, struct archive *archive, const char *what) {
    int error = archive_errno(archive);
    return fail(failure, error == ENOSPC || error == EACCES ? -error : -EINVAL, "%.200s: %s", what,
                error == ENOSPC ? "the disk is full" : archive_error_string(archive) ?: "damaged");
}

/* If the file has changed meanwhile, the writer cuts or pads it to the size that it announced. It
 * passes over what it is given for a hole, so a large one need not be read. */
static int pack_data(struct archive *tar, int fd, int64_t size, const char *path,
                     struct failure *failure) {
    static char piece[PIECE_BYTES], zeros[PIECE_BYTES];
    for (ssize_t count = 1, done = 0, data = 0; done < size && count > 0; done += count) {
        if (done >= data && size - done > (ssize_t)MIB && (data = lseek(fd, done, SEEK_DATA)) < 0)
            data = errno == ENXIO ? size : done;
        count = done < data ? MIN(data - done, (ssize_t)sizeof zeros)
                            : pread(fd, piece, sizeof piece, done);
        if (count < 0)
            return fail_errno(failure, "cannot read /%s", path);
        if (count > 0 && archive_write_data(tar, done < data ? zeros : piece, count) < 0)
            return fail_archive(failure, tar, path);
    }
    return 0;
}

/* Returns false for what has vanished, and for a socket, which no tar can hold. */
static bool describe_file(const struct packing *packing, struct archive_entry *entry,
                          const char *path, int *ret_fd) {
    struct stat status;
    if (lstat(path, &status) < 0 || S_ISSOCK(status.st_mode))
        return false;
    if (S_ISREG(status.st_mode)) {
        *ret_fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (*ret_fd < 0 && errno == ENOENT)
            return false;
    }
    /* What cannot be read here, such as an attribute, is done without. */
    archive_read_disk_entry_from_file(packing->disk, entry, *ret_fd, &status);
    /* Without these, an unchanged file is the same bytes in each snapshot. */
    archive_entry_unset_atime(entry);
    archive_entry_unset_ctime(entry);
    return !S_ISLNK(status.st_mode) || archive_entry_symlink(entry);
}

static int pack_change(const struct packing *packing, char mark, const char *path,
                       struct failure *failure) {
    struct archive_entry *entry = archive_entry_new(), *unused;
    AUTO_CLOSE int fd = -1;
    int result = 0;
    archive_entry_copy_pathname(entry, path);
    archive_entry_set_filetype(entry, AE_IFCHR);
    if (mark == CHANGE_GONE || describe_file(packing, entry, path, &fd)) {
        if (archive_entry_filetype(entry) == AE_IFREG)
            archive_entry_linkify(packing->links, &entry, &unused);
        int64_t size = archive_entry_filetype(entry) == AE_IFREG && !archive_entry_hardlink(entry)
                           ? archive_entry_size(entry)
                           : 0;
        result = archive_write_header(packing->tar, entry) < ARCHIVE_WARN
                     ? fail_archive(failure, packing->tar, path)
                     : pack_data(packing->tar, fd, size, path, failure);
    }
    archive_entry_free(entry);
    return result;
}

struct archive *change_archive_new(void) {
    struct archive *tar = archive_write_new();
    archive_write_set_format_pax(tar);
    archive_write_set_options(tar, "hdrcharset=BINARY");
    return tar;
}

int change_archive_pack(struct archive *tar, FILE *list, bool (*is_left_out)(const char *path),
                        struct failure *failure) {
    const struct packing packing = {archive_read_disk_new(), tar, archive_entry_linkresolver_new()};
    archive_read_disk_set_behavior(packing.disk,
                                   ARCHIVE_READDISK_NO_ACL | ARCHIVE_READDISK_NO_FFLAGS);
    archive_entry_linkresolver_set_strategy(packing.links, ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);

    AUTO_FREE char *change = NULL;
    for (size_t capacity; getdelim(&change, &capacity, '\0', list) > 0;) {
        if (*change == CHANGES_END)
            return archive_write_close(tar) == ARCHIVE_OK ? 0
                                                          : fail_archive(failure, tar, "its end");
        if (*change == CHANGES_FAILED)
            return fail(failure, -EBUSY, "%s", change + 1);
        if (!(is_left_out && is_left_out(change + 1)) &&
            pack_change(&packing, *change, change + 1, failure) < 0)
            return failure->error;
    }
    return fail(failure, -EIO, "the list of changes was cut short");
}

int archive_unpack_entry(struct archive *reader, struct archive *disk, struct archive_entry *entry,
                         struct failure *failure) {
    const char *name = archive_entry_pathname(entry) ?: "an entry with an unreadable name";
    if (archive_write_header(disk, entry) < ARCHIVE_WARN)
        return fail_archive(failure, disk, name);

    const void *data;
    size_t size;
    la_int64_t offset;
    int status;
    while ((status = archive_read_data_block(reader, &data, &size, &offset)) == ARCHIVE_OK)
        if (archive_write_data_block(disk, data, size, offset) < 0)
            return fail_archive(failure, disk, name);
    if (status != ARCHIVE_EOF)
        return fail_archive(failure, reader, name);
    return archive_write_finish_entry(disk) < ARCHIVE_WARN ? fail_archive(failure, disk, name) : 0;
}

/* Under gVisor, /tmp is a mount of its own, and no hard link leads out of it. */
static bool copy_link(const char *target, const char *path) {
    struct stat status;
    AUTO_CLOSE int from = open(target, O_RDONLY | O_CLOEXEC),
                   to = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    ssize_t count = fstat(from, &status) < 0 ? -1 : 1;
    while (count > 0)
        count = sendfile(to, from, NULL, GIB);
    return count == 0 && fchown(to, status.st_uid, status.st_gid) == 0 &&
           fchmod(to, status.st_mode & ALLPERMS) == 0 &&
           futimens(to, (struct timespec[]){status.st_atim, status.st_mtim}) == 0;
}

static int unpack_change(struct archive *reader, struct archive *disk, struct archive_entry *entry,
                         struct failure *failure) {
    const char *path = archive_entry_pathname(entry) ?: "", *target = archive_entry_hardlink(entry);
    mode_t type = archive_entry_filetype(entry);
    bool is_gone = type == AE_IFCHR && archive_entry_rdev(entry) == 0;
    struct stat old;
    int result = lstat(path, &old) == 0 && !(type == AE_IFDIR && S_ISDIR(old.st_mode))
                     ? remove_tree(path)
                     : 0;
    if (result < 0)
        return fail_because(failure, result, "cannot remove /%s", path);
    if (is_gone || archive_unpack_entry(reader, disk, entry, failure) == 0)
        return 0;
    /* gVisor has no use for a device's file. */
    return type == AE_IFCHR || type == AE_IFBLK ||
                   (target && failure->error != -ENOSPC && copy_link(target, path))
               ? 0
               : failure->error;
}

int change_archive_unpack(struct archive *reader, void (*on_file)(const char *path),
                          struct failure *failure) {
    struct archive *disk = archive_write_disk_new();
    archive_write_disk_set_options(disk, ARCHIVE_EXTRACT_OWNER | ARCHIVE_EXTRACT_PERM |
                                             ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_XATTR);
    int status;
    for (struct archive_entry *entry;
         (status = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF &&
         status >= ARCHIVE_WARN;) {
        if (on_file && archive_entry_filetype(entry) != AE_IFDIR)
            on_file(archive_entry_pathname(entry) ?: "");
        if (unpack_change(reader, disk, entry, failure) < 0)
            return failure->error;
    }
    if (status != ARCHIVE_EOF)
        return fail_archive(failure, reader, "the archive is damaged");
    return archive_write_close(disk) < ARCHIVE_WARN
               ? fail_archive(failure, disk, "cannot finish the folders")
               : 0;
}
