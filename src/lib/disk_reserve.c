#include "lib/disk_reserve.h"

#include <errno.h>
#include <sys/statfs.h>

static const uint64_t *reserve;

void disk_set_reserve(const uint64_t *bytes) {
    reserve = bytes;
}

int disk_check_room(int fd) {
    struct statfs disk;
    return reserve && fstatfs(fd, &disk) == 0 &&
                   disk.f_bavail * disk.f_bsize < __atomic_load_n(reserve, __ATOMIC_RELAXED)
               ? -ENOSPC
               : 0;
}
