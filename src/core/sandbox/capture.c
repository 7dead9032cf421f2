#include "core/sandbox/capture.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "core/sandbox/settings.h"
#include "lib/clock.h"

#define SLOWEST_BYTES_PER_S (4 * MIB)
#define SOCKET_BUFFER_BYTES (4 * MIB)

struct capture *capture_ref(struct capture *capture) {
    capture->references++;
    return capture;
}

void capture_release(struct capture **capture) {
    if (*capture && --(*capture)->references == 0)
        (*capture)->free(*capture);
    *capture = NULL;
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
