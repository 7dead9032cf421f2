#include "isolation/capture.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "isolation/backend.h"
#include "isolation/folder.h"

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

/* A jail opens it again, under its own uid, by the descriptor that it is given. */
int capture_create_file(struct capture *capture, enum checkpoint_file file) {
    AUTO_CLOSE int fd = draft_create(&capture->checkpoint[file]);
    return fd >= 0 && fchmod(fd, 0444) < 0 ? -errno : take_fd(&fd);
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
