/* Each operation's process exits after one archive, so not all is freed. */
#include "guest-agent/files/workspace.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/allocate.h"
#include "base/changes.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "guest-agent/files/archives.h"
#include "guest-agent/files/channel.h"
#include "guest-agent/identity.h"
#include "guest-agent/platform.h"
#include "mayfly/agent_protocol.h"

struct packing {
    struct archive *disk, *tar;
    struct archive_entry_linkresolver *links;
};

static bool is_the_machines(const char *path) {
    return identity_owns(path) || equal(path, "etc/resolv.conf") ||
           equal(path, "etc/ld.so.preload");
}

/* If the file has changed meanwhile, the writer cuts or pads it to the size that it announced. */
static int pack_data(struct archive *tar, int fd, int64_t size, const char *path,
                     struct failure *failure) {
    static char piece[AGENT_DATA_MAX];
    for (ssize_t count = 1, done = 0; done < size && count > 0; done += count) {
        count = pread(fd, piece, sizeof piece, done);
        if (count < 0)
            return fail_errno(failure, "cannot read /%s", path);
        if (count > 0 && archive_write_data(tar, piece, count) < 0)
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

/* One of the agent's own descriptors, which this process has closed. */
static int reopen(int fd) {
    AUTO_FREE char *path = format_string("/proc/1/fd/%d", fd);
    return open(path, O_PATH | O_CLOEXEC);
}

static FILE *obtain_list(struct failure *failure) {
    const struct overlay *root = platform->overlay;
    int list = memfd_create("changes", MFD_CLOEXEC),
        result = list < 0 ? -errno : channel_receive_into(list);
    if (result < 0)
        fail_because(failure, result, "cannot keep the list of changes");
    else if (root)
        result = changes_list(
            &(struct overlay){reopen(root->lower), reopen(root->upper), reopen(root->merged)}, list,
            failure);
    return result < 0 || lseek(list, 0, SEEK_SET) < 0 ? NULL : fdopen(list, "r");
}

static int pack(const json_t *request, struct failure *failure) {
    const struct packing packing = {archive_read_disk_new(), archive_write_new(),
                                    archive_entry_linkresolver_new()};
    archive_read_disk_set_behavior(packing.disk,
                                   ARCHIVE_READDISK_NO_ACL | ARCHIVE_READDISK_NO_FFLAGS);
    archive_entry_linkresolver_set_strategy(packing.links, ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);
    archive_write_set_format_pax(packing.tar);
    archive_write_set_options(packing.tar, "hdrcharset=BINARY");
    archive_open_channel(packing.tar);

    AUTO_FCLOSE FILE *list = obtain_list(failure);
    AUTO_FREE char *change = NULL;
    for (size_t capacity; list && getdelim(&change, &capacity, '\0', list) > 0;) {
        if (*change == CHANGES_END)
            return archive_write_close(packing.tar) == ARCHIVE_OK ? channel_end() : -EPIPE;
        if (*change == CHANGES_FAILED)
            return fail(failure, -EBUSY, "%s", change + 1);
        if (!is_the_machines(change + 1) && pack_change(&packing, *change, change + 1, failure) < 0)
            return failure->error;
    }
    return list ? fail(failure, -EIO, "the list of changes was cut short") : -EIO;
}

static la_ssize_t receive_piece(struct archive *archive, void *unused, const void **ret_data) {
    ssize_t size = channel_receive(ret_data);
    return size < 0 ? ARCHIVE_FATAL : size;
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

/* An interpreter that has loaded the image's own release of it would mix the two. */
static bool is_software(const char *path) {
    return path &&
           (after_prefix(path, "usr/") || strstr(path, "/site-packages/") || strstr(path, "/R/"));
}

static int unpack(const json_t *request, struct failure *failure) {
    struct archive *reader = archive_read_new(), *disk = archive_write_disk_new();
    archive_write_disk_set_options(disk, ARCHIVE_EXTRACT_OWNER | ARCHIVE_EXTRACT_PERM |
                                             ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_XATTR);
    archive_read_support_format_tar(reader);
    int status = archive_read_open(reader, NULL, NULL, receive_piece, NULL);
    bool has_software = false;
    for (struct archive_entry *entry;
         status >= ARCHIVE_WARN &&
         (status = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF &&
         status >= ARCHIVE_WARN;) {
        has_software |=
            archive_entry_filetype(entry) != AE_IFDIR && is_software(archive_entry_pathname(entry));
        if (unpack_change(reader, disk, entry, failure) < 0)
            return failure->error;
    }
    if (status != ARCHIVE_EOF)
        return fail_archive(failure, reader, "the archive is damaged");
    if (archive_write_close(disk) < ARCHIVE_WARN)
        return fail_archive(failure, disk, "cannot finish the folders");
    for (const void *padding; channel_receive(&padding) > 0;) {
    }
    return channel_reply(json_pack("{s:b}", "has_software", has_software));
}

static int serve(const json_t *request, struct failure *failure) {
    if (chdir("/") < 0)
        return fail_errno(failure, "cannot enter the root");
    return (equal(json_get_string(request, "op"), "pack") ? pack : unpack)(request, failure);
}

void operation_workspace(struct connection *connection, json_t *request) {
    channel_serve(connection, request, serve);
}
