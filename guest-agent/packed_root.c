#include "guest-agent/packed_root.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdint.h>
#include <sys/mount.h>

#include "lib/cleanup.h"
#include "lib/io.h"

int mount_packed_root(const char *device, const char *path, unsigned long flags) {
    uint32_t magic = 0;
    AUTO_CLOSE int fd = open(device, O_RDONLY | O_CLOEXEC);
    read_all_at(fd, &magic, sizeof magic, 0);
    return mount(device, path, magic == SQUASHFS_MAGIC ? "squashfs" : "erofs", flags | MS_RDONLY,
                 NULL);
}
