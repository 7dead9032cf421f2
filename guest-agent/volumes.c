#include "guest-agent/volumes.h"

#include <fcntl.h>
#include <ftw.h>
#include <linux/blkpg.h>
#include <linux/loop.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "guest-agent/files/channel.h"
#include "guest-agent/mapper.h"
#include "guest-agent/packed_root.h"
#include "guest-agent/platform.h"
#include "guest-agent/settings.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "mayfly/vmm_protocol.h"

#define VOLUMES_DISK "/dev/vdc"
/* Not persistent, and in chunks of 64 KiB. */
#define SNAPSHOT_FORM "N 128"
#define OPEN_FOLDERS_MAX 64

static struct volume {
    char *path, *partition;
    const char *name; /* of its mapped device */
    int64_t bytes;
    bool is_writer;
} volumes[VMM_VOLUMES_MAX];

static struct account owner;

/* One disk has them all side by side, so each becomes a partition of it. */
static int add_partition(struct volume *volume) {
    const int index = (int)(volume - volumes);
    struct blkpg_partition partition = {(long long)(index * VMM_VOLUME_BYTES_MAX), volume->bytes,
                                        index + 1};
    volume->partition = format_string(VOLUMES_DISK "%d", partition.pno);
    volume->name = basename(volume->partition);
    AUTO_CLOSE int disk = open(VOLUMES_DISK, O_RDONLY | O_CLOEXEC);
    return ioctl(disk, BLKPG,
                 &(struct blkpg_ioctl_arg){BLKPG_ADD_PARTITION, 0, sizeof partition, &partition}) <
                   0
               ? -errno
               : 0;
}

/* The changes lie in a file with no name, beside the root's upper layer. */
static int load_snapshot(const struct volume *volume) {
    AUTO_CLOSE int file =
                       openat(platform->overlay->upper, "..", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600),
                   control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    AUTO_FREE char *device = format_string("/dev/loop%d", ioctl(control, LOOP_CTL_GET_FREE)),
                   *parameters = format_string("%s %s " SNAPSHOT_FORM, volume->partition, device);
    const struct loop_config config = {.fd = file,
                                       .block_size = VMM_DISK_BLOCK,
                                       .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO};
    AUTO_CLOSE int loop = open(device, O_RDWR | O_CLOEXEC);
    if (ftruncate(file, volume->bytes + (off_t)MIB) < 0 || ioctl(loop, LOOP_CONFIGURE, &config) < 0)
        return -errno;
    return mapper_load(volume->name, volume->bytes, "snapshot", parameters);
}

/* Even a reader may have to replay the journal of a writer that has crashed. */
static int mount_ext4(const struct volume *volume, unsigned long flags) {
    int number = mapper_create(volume->name);
    AUTO_FREE char *device = format_string("/dev/dm-%d", number),
                   *whole = format_string("%s 0", volume->partition);
    int result = number < 0          ? number
                 : volume->is_writer ? mapper_load(volume->name, volume->bytes, "linear", whole)
                                     : load_snapshot(volume);
    result = result ?: mapper_suspend(volume->name, false);
    return result
               ?: mount(device, volume->path, "ext4", flags | MS_NOATIME,
                        "noinit_itable,no_prefetch_block_bitmaps") < 0
                  ? -errno
                  : 0;
}

static int mount_volume(struct volume *volume, const json_t *told) {
    const unsigned long flags =
        MS_NOSUID | MS_NODEV |
        (volume->is_writer || json_get_bool(told, "private") ? 0 : MS_RDONLY);
    AUTO_FREE char *inside = format_string("%s/.", volume->path);
    int result = add_partition(volume) ?: make_parents(inside);
    if (result < 0 || json_get_bool(told, "is_disk"))
        return result ?: mount_ext4(volume, flags);
    return mount_packed_root(volume->partition, volume->path, flags) < 0 ? -errno : 0;
}

static int give_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    return lchown(path, owner.uid, owner.gid) < 0 ? -errno : 0;
}

/* What was uploaded is root's until then. */
static int give_to_first_writer(const struct volume *volume) {
    AUTO_FREE char *found = format_string("%s/lost+found", volume->path),
                   *inside = format_string("%s/.", volume->path);
    rmdir(found);
    return settings_account(NULL, &owner, &(struct failure){0})
               ?: nftw(inside, give_entry, OPEN_FOLDERS_MAX, FTW_PHYS);
}

int volumes_mount(const json_t *list, struct failure *failure) {
    for (size_t i = 0; i < MIN(json_array_size(list), VMM_VOLUMES_MAX); i++) {
        const json_t *told = json_array_get(list, i);
        struct volume *volume = &volumes[i];
        *volume = (struct volume){copy_string(json_get_string(told, "path") ?: ""),
                                  .bytes = json_get_integer(told, "bytes"),
                                  .is_writer = json_get_bool(told, "writable")};
        int result = platform->has_own_kernel ? mount_volume(volume, told) : 0;
        if (result == 0 && json_get_bool(told, "is_new"))
            result = give_to_first_writer(volume);
        if (result < 0)
            return fail(failure, -EINVAL, "\"volumes\": cannot mount one on %.400s: %s",
                        volume->path, strerror(-result));
    }
    return 0;
}

int volumes_make_private(struct failure *failure) {
    for (struct volume *volume = volumes; volume < volumes + VMM_VOLUMES_MAX; volume++) {
        int result = volume->is_writer && volume->name
                         ? load_snapshot(volume) ?: mapper_suspend(volume->name, false)
                         : 0;
        if (result < 0)
            return fail_because(failure, result, "cannot copy the volume on %.400s", volume->path);
        volume->is_writer = false;
    }
    return 0;
}

int volumes_suspend(bool is_suspended, struct failure *failure) {
    int result = 0;
    for (const struct volume *volume = volumes; volume < volumes + VMM_VOLUMES_MAX; volume++)
        if (volume->is_writer && volume->name)
            result = mapper_suspend(volume->name, is_suspended) ?: result;
    return result < 0 ? fail_because(failure, result, "cannot write out its volumes") : 0;
}

static int sync_all(const json_t *request, struct failure *failure) {
    for (const struct volume *volume = volumes; volume < volumes + VMM_VOLUMES_MAX; volume++) {
        AUTO_CLOSE int folder =
            volume->is_writer ? open(volume->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
        if (folder >= 0 && syncfs(folder) < 0)
            return fail_errno(failure, "cannot write out the volume on %.400s", volume->path);
    }
    return channel_reply(json_object());
}

/* In a process of its own, since it may take long. */
void operation_sync_volumes(struct connection *connection, json_t *request) {
    channel_serve(connection, request, sync_all);
}
