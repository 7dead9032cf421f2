#include "core/sandbox/packed_root.h"

#include <errno.h>
#include <fcntl.h>

#include "mayfly/importer_protocol.h"

int packed_root_open(int folder, int flags, bool *ret_is_erofs) {
    flags |= O_RDONLY | O_NONBLOCK | O_CLOEXEC;
    int fd = openat(folder, EROFS_ROOT, flags);
    *ret_is_erofs = fd >= 0;
    if (fd < 0 && errno == ENOENT)
        fd = openat(folder, SQUASHFS_ROOT, flags);
    if (fd >= 0)
        fcntl(fd, F_SETFL, 0);
    return fd;
}
