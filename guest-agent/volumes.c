#include "guest-agent/volumes.h"

#include <fcntl.h>
#include <linux/blkpg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "mayfly/vmm_protocol.h"

#define VOLUMES_DISK "/dev/vdc"

/* One disk has them all side by side, so each becomes a partition of it. */
static int mount_volume(int disk, int index, const char *path, int64_t bytes) {
    struct blkpg_partition partition = {(long long)(index * VMM_VOLUME_BYTES_MAX), bytes,
                                        index + 1};
    AUTO_FREE char *device = format_string(VOLUMES_DISK "%d", partition.pno),
                   *inside = format_string("%s/.", path);
    if (ioctl(disk, BLKPG,
              &(struct blkpg_ioctl_arg){BLKPG_ADD_PARTITION, 0, sizeof partition, &partition}) < 0)
        return -errno;
    return make_parents(inside)
               ?: mount(device, path, "squashfs", MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0
                  ? -errno
                  : 0;
}

int volumes_mount(const json_t *volumes, struct failure *failure) {
    AUTO_CLOSE int disk =
        json_array_size(volumes) > 0 ? open(VOLUMES_DISK, O_RDONLY | O_CLOEXEC) : -1;
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *volume = json_array_get(volumes, i);
        const char *path = json_get_string(volume, "path") ?: "";
        int result = mount_volume(disk, (int)i, path, json_get_integer(volume, "bytes"));
        if (result < 0)
            return fail(failure, -EINVAL, "\"volumes\": cannot mount one on %.400s: %s", path,
                        strerror(-result));
    }
    return 0;
}
