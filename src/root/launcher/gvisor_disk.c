#include "root/launcher/gvisor_disk.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/program.h"
#include "lib/text.h"
#include "root/launcher/cgroups.h"

/* Another program can take a free device between the two calls that claim it. */
#define ATTACH_TRIES 100
#define DEVICE_CAPACITY 32

/* Returns the open device, which detaches itself once it is closed and unmounted. */
static int attach(int file, char device[static DEVICE_CAPACITY]) {
    AUTO_CLOSE int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    /* Direct I/O, or each block would be in the page cache twice. */
    const struct loop_config config = {
        .fd = file, .block_size = 4096, .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO};
    for (int tries = 0; control >= 0 && tries < ATTACH_TRIES; tries++) {
        snprintf(device, DEVICE_CAPACITY, "/dev/loop%d", ioctl(control, LOOP_CTL_GET_FREE));
        AUTO_CLOSE int loop = open(device, O_RDWR | O_CLOEXEC);
        if (loop >= 0 && ioctl(loop, LOOP_CONFIGURE, &config) == 0)
            return take_fd(&loop);
        if (errno != EBUSY && errno != ENXIO)
            break;
    }
    return -errno;
}

/* Returns the open device. */
static int make_disk(int file, uint64_t bytes, bool is_lasting, char device[static DEVICE_CAPACITY],
                     struct failure *failure) {
    if (file < 0 || ftruncate(file, (off_t)bytes) < 0)
        return fail_errno(failure, "cannot make its disk in the state folder");
    AUTO_CLOSE int loop = attach(file, device);
    if (loop < 0)
        return fail_because(failure, loop, "cannot attach its disk to a loop device");
    return (is_lasting ? format_volume(device, NULL, failure) : format_disk(device, failure))
               ?: take_fd(&loop);
}

static int limit_rate(int loop, const struct launcher_request *request, struct failure *failure) {
    struct stat status;
    int result = fstat(loop, &status) < 0
                     ? -errno
                     : cgroup_limit_device(request->slot, status.st_rdev, &request->disk_rate);
    return result < 0 ? fail_because(failure, result, "cannot limit its disk's rate") : 0;
}

int disk_mount(const char *state_dir, const struct launcher_request *request, const char *target,
               struct failure *failure) {
    char path[PATH_MAX], device[DEVICE_CAPACITY];
    snprintf(path, sizeof path, "%s/" JAIL_DISK_PREFIX "%u", state_dir, request->slot);
    /* The folder is the core's, so whatever has that name already may be a trap. */
    AUTO_CLOSE int file = open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600),
                   loop = make_disk(file, request->file_bytes, false, device, failure);
    if (loop < 0)
        return loop;
    if (mount(device, target, "ext4", MS_NOSUID | MS_NODEV | MS_NOATIME,
              "noinit_itable,nobarrier") < 0)
        return fail_errno(failure, "cannot mount its disk");
    return limit_rate(loop, request, failure);
}

static bool mount_lasting(const char *device, const char *target) {
    return mkdir(target, 0700) == 0 &&
           mount(device, target, "ext4", MS_NOSUID | MS_NODEV | MS_NOATIME, "noinit_itable") == 0;
}

int lasting_disk_make(int file, uint64_t bytes, const struct launcher_request *request,
                      const char *target, struct failure *failure) {
    char device[DEVICE_CAPACITY];
    AUTO_CLOSE int loop = make_disk(file, bytes, true, device, failure);
    if (loop < 0)
        return loop;
    return mount_lasting(device, target) ? limit_rate(loop, request, failure)
                                         : fail_errno(failure, "cannot mount a volume's disk");
}

/* Returns the open device that has the file already, or -1. */
static int find_attached(int file, char device[static DEVICE_CAPACITY]) {
    struct stat status;
    struct loop_info64 info;
    AUTO_CLOSEDIR DIR *devices = fstat(file, &status) < 0 ? NULL : opendir("/dev");
    for (const struct dirent *entry; devices && (entry = readdir(devices));) {
        snprintf(device, DEVICE_CAPACITY, "/dev/%.20s", entry->d_name);
        AUTO_CLOSE int loop = entry->d_type == DT_BLK && after_prefix(entry->d_name, "loop")
                                  ? open(device, O_RDONLY | O_CLOEXEC)
                                  : -1;
        if (loop >= 0 && ioctl(loop, LOOP_GET_STATUS64, &info) == 0 &&
            info.lo_device == status.st_dev && info.lo_inode == status.st_ino)
            return take_fd(&loop);
    }
    return -1;
}

/* Two devices on one file would be two file systems that overwrite each other. */
bool lasting_disk_mount(int file, const char *target) {
    char device[DEVICE_CAPACITY];
    AUTO_CLOSE int loop = find_attached(file, device);
    loop = loop < 0 ? attach(file, device) : loop;
    return loop >= 0 && mount_lasting(device, target);
}

int spool_create(const char *state_dir, uint64_t bytes, uid_t owner) {
    char device[DEVICE_CAPACITY];
    struct failure failure;
    AUTO_CLOSE int file = open(state_dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600),
                   loop = make_disk(file, bytes, false, device, &failure);
    if (loop < 0) {
        log_error("a checkpoint: %s", failure.text);
        return loop;
    }
    AUTO_CLOSE int context = fsopen("ext4", FSOPEN_CLOEXEC), root = -1;
    if (fsconfig(context, FSCONFIG_SET_STRING, "source", device, 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_FLAG, "noinit_itable", NULL, 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_FLAG, "nobarrier", NULL, 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (root = fsmount(context, FSMOUNT_CLOEXEC,
                        MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)) < 0 ||
        fchownat(root, ".", owner, owner, 0) < 0 || fchmodat(root, ".", 0700, 0) < 0)
        return log_errno("cannot mount a disk for a checkpoint");
    return take_fd(&root);
}
