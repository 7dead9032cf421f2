#include "core/sandbox/folder.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/utf8.h"
#include "mayfly/launcher_protocol.h"

#define CONSOLES "consoles"
#define CONSOLE_LIFETIME DAY
#define CONSOLES_MAX 1000
#define BACKLOG 512

static struct folder_path path_in(const char *parent, const char *id, const char *name) {
    struct folder_path path;
    snprintf(path.text, sizeof path.text, "%s/%.60s%s%.24s", parent, id, name ? "/" : "",
             name ?: "");
    return path;
}

struct folder_path folder_path(const char *id, const char *name) {
    return path_in(SANDBOXES, id, name);
}

struct folder_path mounted_disk_path(int slot) {
    struct folder_path path;
    snprintf(path.text, sizeof path.text, JAIL_DISK_PREFIX "%d", slot);
    return path;
}

int folders_prepare(struct failure *failure) {
    if ((mkdir(SANDBOXES, 0700) < 0 && errno != EEXIST) ||
        (mkdir(CONSOLES, 0700) < 0 && errno != EEXIST))
        return fail_errno(failure, "cannot write to the state folder");
    return 0;
}

static void remove_mounted_disks_but(const json_t *names) {
    AUTO_CLOSEDIR DIR *directory = opendir(".");
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        if (after_prefix(entry->d_name, JAIL_DISK_PREFIX) && !json_object_get(names, entry->d_name))
            unlink(entry->d_name);
}

void folders_remove_all_but(const json_t *ids) {
    remove_mounted_disks_but(ids);
    AUTO_CLOSEDIR DIR *directory = opendir(SANDBOXES);
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        if (entry->d_name[0] != '.' && !json_object_get(ids, entry->d_name))
            folder_remove(entry->d_name);
}

int folder_create(const char *id) {
    return mkdir(folder_path(id, NULL).text, 0700) < 0 ? -errno : 0;
}

int folder_remove(const char *id) {
    int result = remove_tree(folder_path(id, NULL).text);
    if (result < 0 && result != -ENOENT)
        log_error("cannot remove the files of %s: %s", id, strerror(-result));
    return result;
}

int draft_create(int *ret_read_only) {
    char path[] = SANDBOXES "/draft-XXXXXX";
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int result =
        ret_read_only && (*ret_read_only = open(path, O_RDONLY | O_CLOEXEC)) < 0 ? -errno : 0;
    unlink(path);
    return result ?: take_fd(&fd);
}

int folder_create_file(const char *id, const char *name, uint64_t size) {
    AUTO_CLOSE int fd =
        open(folder_path(id, name).text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 || (size > 0 && ftruncate(fd, (off_t)size) < 0) ? -errno : take_fd(&fd);
}

static int open_socket(const char *id, const char *name, int type, bool listens) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, folder_path(id, name).text, sizeof address.sun_path);
    AUTO_CLOSE int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (listens ? bind : connect)(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        (listens && listen(fd, BACKLOG) < 0))
        return -errno;
    return take_fd(&fd);
}

int folder_listen(const char *id, const char *name, int type) {
    return open_socket(id, name, type, true);
}

int folder_connect(const char *id, const char *name, int type) {
    return open_socket(id, name, type, false);
}

void folder_keep_console(const char *id) {
    AUTO_BUFFER struct buffer text = {0};
    if (console_read(id, &text) == 0)
        replace_file(path_in(CONSOLES, id, NULL).text, text.data, text.size, 0600);
    consoles_forget_old();
}

/* Guests that crash on purpose must not fill the disk, so the count is bounded too. */
void consoles_forget_old(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    AUTO_CLOSEDIR DIR *directory = opendir(CONSOLES);
    char oldest[NAME_MAX + 1] = "";
    uint64_t oldest_time = UINT64_MAX, count = 0;
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        struct stat status;
        if (fstatat(dirfd(directory), entry->d_name, &status, 0) < 0 || !S_ISREG(status.st_mode))
            continue;
        uint64_t time = status.st_mtime * SECOND;
        if (time + CONSOLE_LIFETIME < cautious_now()) {
            unlinkat(dirfd(directory), entry->d_name, 0);
            continue;
        }
        count++;
        if (time < oldest_time) {
            oldest_time = time;
            snprintf(oldest, sizeof oldest, "%s", entry->d_name);
        }
    }
    if (count > CONSOLES_MAX)
        unlinkat(dirfd(directory), oldest, 0);
    pthread_mutex_unlock(&lock);
}

static int read_ring(int fd, struct buffer *text) {
    AUTO_FREE struct vmm_console *console = NEW(struct vmm_console);
    if (pread(fd, console, sizeof *console, 0) < 0)
        return -errno;
    size_t end = console->written % sizeof console->ring;
    if (console->written >= sizeof console->ring)
        utf8_repair(text, console->ring + end, sizeof console->ring - end);
    utf8_repair(text, console->ring, end);
    return 0;
}

int console_read(const char *id, struct buffer *text) {
    AUTO_CLOSE int live = open(folder_path(id, CONSOLE_FILE).text, O_RDONLY | O_CLOEXEC);
    if (live >= 0)
        return read_ring(live, text);

    AUTO_CLOSE int kept = open(path_in(CONSOLES, id, NULL).text, O_RDONLY | O_CLOEXEC);
    ssize_t result = kept < 0 ? -errno : 1;
    while (result > 0)
        result = buffer_read(text, kept, VMM_CONSOLE_RING_BYTES);
    return (int)result;
}
