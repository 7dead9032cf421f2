#include "launcher/gvisor_disk.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/program.h"
#include "launcher/cgroups.h"

/* Another program can take a free device between the two calls that claim it. */
#define ATTACH_TRIES 100

/* Returns the open device, which detaches itself once it is closed and unmounted. */
static int attach(int file, char *device, size_t capacity) {
    AUTO_CLOSE int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    /* Direct I/O, or each block would be in the page cache twice. */
    const struct loop_config config = {
        .fd = file, .block_size = 4096, .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO};
    for (int tries = 0; control >= 0 && tries < ATTACH_TRIES; tries++) {
        snprintf(device, capacity, "/dev/loop%d", ioctl(control, LOOP_CTL_GET_FREE));
        AUTO_CLOSE int loop = open(device, O_RDWR | O_CLOEXEC);
        if (loop >= 0 && ioctl(loop, LOOP_CONFIGURE, &config) == 0)
            return take_fd(&loop);
        if (errno != EBUSY && errno != ENXIO)
            break;
    }
    return -errno;
}

int disk_mount(const char *state_dir, const struct launcher_request *request, const char *target,
               struct failure *failure) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" JAIL_DISK_PREFIX "%u", state_dir, request->slot);
    /* The folder is the core's, so whatever has that name already may be a trap. */
    AUTO_CLOSE int file = open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, (off_t)request->file_bytes) < 0)
        return fail_errno(failure, "cannot make its disk in %s", state_dir);

    char device[32];
    AUTO_CLOSE int loop = attach(file, device, sizeof device);
    if (loop < 0)
        return fail_because(failure, loop, "cannot attach its disk to a loop device");
    if (format_disk(device, failure) < 0)
        return failure->error;
    if (mount(device, target, "ext4", MS_NOSUID | MS_NODEV | MS_NOATIME,
              "noinit_itable,nobarrier") < 0)
        return fail_errno(failure, "cannot mount its disk");

    struct stat status;
    int result = fstat(loop, &status) < 0
                     ? -errno
                     : cgroup_limit_device(request->slot, status.st_rdev, &request->disk_rate);
    return result < 0 ? fail_because(failure, result, "cannot limit its disk's rate") : 0;
}
