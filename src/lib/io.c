#include "lib/io.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"

#define REMOVAL_DEPTH_MAX 32

int write_all(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (count < 0)
            return -errno;
        done += count;
    }
    return 0;
}

int write_all_at(int fd, const void *data, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done)));
        if (count < 0)
            return -errno;
        done += count;
    }
    return 0;
}

int read_all_at(int fd, void *data, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(pread(fd, (char *)data + done, size - done, (off_t)(offset + done)));
        if (count <= 0)
            return count < 0 ? -errno : -ENODATA;
        done += count;
    }
    return 0;
}

int read_text(int directory, const char *path, char *text, size_t capacity) {
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : read(fd, text, capacity - 1);
    text[MAX(count, 0)] = '\0';
    return count < 0 ? -errno : 0;
}

uint64_t read_counter(int directory, const char *path, const char *key) {
    char text[4096], *rest;
    read_text(directory, path, text, sizeof text);
    uint64_t value = 0;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        const char *number = after_prefix(line, key);
        if (number && (*number == ' ' || !*key))
            parse_number(number + (*number == ' '), 10, &value);
    }
    return value;
}

int read_file(const char *path, size_t most, struct buffer *text) {
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : dup(STDIN_FILENO);
    /* Opening a named pipe must not wait for a writer; reading one that has a writer may. */
    ssize_t count = fd < 0 || (path && fcntl(fd, F_SETFL, 0) < 0) ? -errno : 1;
    while (count > 0 && text->size <= most)
        count = buffer_read(text, fd, 64 * KIB);
    *buffer_reserve(text, 1) = '\0';
    return count > 0 ? -EFBIG : (int)count;
}

int write_text(int directory, const char *path, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (size < 0 || (size_t)size >= sizeof text)
        return -EOVERFLOW;

    AUTO_CLOSE int fd = openat(directory, path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return fd < 0 ? -errno : write_all(fd, text, size);
}

int replace_file(const char *path, const void *data, size_t size, mode_t mode) {
    char draft[PATH_MAX];
    if ((size_t)snprintf(draft, sizeof draft, "%s.new", path) >= sizeof draft)
        return -ENAMETOOLONG;

    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd < 0)
        return -errno;
    int result = write_all(fd, data, size);
    if (result == 0 && (fsync(fd) < 0 || rename(draft, path) < 0))
        result = -errno;
    if (result < 0)
        unlink(draft);
    return result;
}

int make_parents(const char *path) {
    AUTO_FREE char *copy = copy_string(path);
    for (char *slash = strchr(copy + (*copy == '/'), '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(copy, 0755) < 0 && errno != EEXIST)
            return -errno;
        *slash = '/';
    }
    return 0;
}

struct removal {
    struct {
        DIR *folder;
        char name[NAME_MAX + 1];
    } levels[REMOVAL_DEPTH_MAX];
    size_t depth;
    bool has_lifted;
    struct buffer culprit; /* the first path that stayed */
};

/* One's own read-only folder is opened up, since it is about to go. */
static DIR *open_folder(int parent, const char *name) {
    struct stat status;
    bool is_closed = fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                     S_ISDIR(status.st_mode) && (status.st_mode & S_IRWXU) != S_IRWXU &&
                     status.st_uid == geteuid() && geteuid() != 0;
    if (is_closed && fchmodat(parent, name, status.st_mode | S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
        return NULL;
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? NULL : fdopendir(fd);
}

/* A folder that lies too deep is lifted to the top, for the next pass. Sets errno. */
static bool remove_or_enter(struct removal *removal, const char *name) {
    int parent = dirfd(removal->levels[removal->depth].folder);
    if (equal(name, ".") || equal(name, "..") || unlinkat(parent, name, 0) == 0)
        return true;
    if (errno != EISDIR)
        return errno == ENOENT;
    if (removal->depth + 1 == REMOVAL_DEPTH_MAX) {
        char lifted[24] = "";
        random_id(lifted, sizeof lifted);
        bool is_lifted = renameat(parent, name, dirfd(removal->levels[0].folder), lifted) == 0;
        removal->has_lifted |= is_lifted;
        return is_lifted;
    }
    DIR *folder = open_folder(parent, name);
    if (folder) {
        removal->levels[++removal->depth].folder = folder;
        snprintf(removal->levels[removal->depth].name, NAME_MAX + 1, "%s", name);
    }
    return folder != NULL;
}

/* Goes on past an error, and returns the first. */
static int empty_folder(struct removal *removal) {
    int result = 0;
    for (;;) {
        const struct dirent *entry = readdir(removal->levels[removal->depth].folder);
        if (!entry && removal->depth == 0)
            return result;
        if (!entry)
            closedir(removal->levels[removal->depth--].folder);
        bool is_done = entry
                           ? remove_or_enter(removal, entry->d_name)
                           : unlinkat(dirfd(removal->levels[removal->depth].folder),
                                      removal->levels[removal->depth + 1].name, AT_REMOVEDIR) == 0;
        if (is_done || result < 0)
            continue;
        result = -errno;
        for (size_t i = 1; i <= removal->depth + !entry; i++)
            buffer_printf(&removal->culprit, "/%s", removal->levels[i].name);
        if (entry)
            buffer_printf(&removal->culprit, "/%s", entry->d_name);
    }
}

int remove_tree_or_name(const char *path, char **ret_culprit) {
    if (unlink(path) == 0)
        return 0;
    AUTO_CLOSEDIR DIR *top = errno == EISDIR ? open_folder(AT_FDCWD, path) : NULL;
    if (!top)
        return -errno;
    AUTO_FREE struct removal *removal = NEW(struct removal);
    removal->levels[0].folder = top;
    int result;
    do {
        removal->has_lifted = false;
        buffer_free(&removal->culprit);
        rewinddir(top);
        result = empty_folder(removal);
    } while (removal->has_lifted);
    if (result < 0 && ret_culprit)
        *ret_culprit = format_string("%s%s", path, removal->culprit.data);
    buffer_free(&removal->culprit);
    return result ?: rmdir(path) < 0 ? -errno : 0;
}

int remove_tree(const char *path) {
    return remove_tree_or_name(path, NULL);
}

void close_from(int first) {
    close_range(first, ~0u, 0);
}

int read_first_line(const char *path, char **ret_line) {
    AUTO_BUFFER struct buffer text = {0};
    int result = read_file(path, 64 * KIB, &text);
    if (result < 0)
        return result;
    const char *line = text.data + strspn(text.data, "\xef\xbb\xbf \t\r\n");
    size_t size = strcspn(line, "\r\n");
    while (size > 0 && strchr(" \t", line[size - 1]))
        size--;
    *ret_line = format_string("%.*s", (int)size, line);
    return 0;
}
