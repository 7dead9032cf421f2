#include "core/sandbox/capture.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "core/sandbox/backend.h"
#include "core/sandbox/folder.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "mayfly/launcher_protocol.h"

#define SLOWEST_BYTES_PER_S (4 * MIB)
#define SOCKET_BUFFER_BYTES (4 * MIB)

struct capture *capture_new(void) {
    struct capture *capture = NEW(struct capture);
    capture->state = -1;
    for (size_t i = 0; i < ARRAY_SIZE(capture->checkpoint); i++)
        capture->checkpoint[i] = -1;
    return capture_ref(capture);
}

struct capture *capture_ref(struct capture *capture) {
    capture->references++;
    return capture;
}

void capture_unref(struct capture *capture) {
    if (!capture || --capture->references > 0)
        return;
    close_fd(&capture->state);
    for (unsigned i = 0; i < capture->layer_count; i++)
        close_fd(&capture->layers[i]);
    if (capture->folder) {
        AUTO_FREE char *folder = format_string(CHECKPOINT_PREFIX "%lu", capture->folder);
        remove_tree(folder);
    }
    for (size_t i = 0; i < ARRAY_SIZE(capture->checkpoint); i++)
        close_fd(&capture->checkpoint[i]);
    free(capture);
}

int capture_state_create(void) {
    AUTO_CLOSE int fd = memfd_create("state", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return fd < 0 || ftruncate(fd, VMM_STATE_BYTES_MAX) < 0 ||
                   fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK) < 0
               ? -errno
               : take_fd(&fd);
}

int capture_state_seal(int fd) {
    return fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE) < 0 ? -errno : 0;
}

/* A jail reads them under its own uid. No other can pass through the folder above. */
int capture_create_file(struct capture *capture, enum checkpoint_file file) {
    static const char *const names[] = CHECKPOINT_NAMES;
    if (!capture->folder)
        random_bytes(&capture->folder, sizeof capture->folder);
    AUTO_FREE char *folder = format_string(CHECKPOINT_PREFIX "%lu", capture->folder);
    AUTO_FREE char *path = format_string("%s/%s", folder, names[file]);
    if ((mkdir(folder, 0) < 0 && errno != EEXIST) || chmod(folder, 0755) < 0)
        return -errno;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    return fd < 0 || fchmod(fd, 0444) < 0 ||
                   (capture->checkpoint[file] = open(path, O_RDONLY | O_CLOEXEC)) < 0
               ? -errno
               : take_fd(&fd);
}

int capture_open_stream(int *ret_own_end) {
    const struct timeval patience = {(time_t)isolation_settings()->start_timeout_s};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    *ret_own_end = ends[0];
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER_BYTES}, sizeof(int));
    return ends[1];
}

uint64_t capture_patience(uint64_t bytes) {
    return (isolation_settings()->start_timeout_s + bytes / SLOWEST_BYTES_PER_S) * SECOND;
}

void sandbox_capture(struct sandbox *sandbox, const struct layer_shape *shape, bool is_whole,
                     capture_callback *callback, void *userdata) {
    sandbox->backend->capture(sandbox, shape, is_whole, callback, userdata);
}
