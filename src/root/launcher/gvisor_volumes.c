#include "root/launcher/gvisor_volumes.h"

#include <fcntl.h>
#include <linux/securebits.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "mayfly/gvisor_jail.h"
#include "mayfly/importer_protocol.h"
#include "root/launcher/artifacts.h"
#include "root/launcher/gvisor_disk.h"
#include "root/launcher/user_jail.h"

/* A writer's disk, as it is and with the jail's ids. Both go before the jail is entered. */
#define PLAIN "plain"
#define MAPPED "mapped"
#define UNSHARED "index=off,metacopy=off,xino=auto"

static bool mount_version(uint64_t artifact, const char *target, int namespace) {
    AUTO_CLOSE int tree = artifact_clone_root(artifact);
    return tree >= 0 &&
           mount_mapped(tree, target, namespace, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID);
}

static bool unmount(const char *target) {
    return umount2(target, MNT_DETACH) == 0 && rmdir(target) == 0;
}

/* The disk has the guest's own ids, so that a jail in any slot can read it. */
static bool map_disk(int namespace) {
    AUTO_CLOSE int tree = open_tree(AT_FDCWD, PLAIN, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return tree >= 0 && mount_mapped(tree, "/" MAPPED, namespace, MOUNT_ATTR_NOSUID) &&
           unmount(PLAIN);
}

/* An overlay's root has the owner and the mode of its upper layer. */
static bool mount_overlay(const char *lower, const char *layers, const char *target) {
    struct stat status;
    AUTO_FREE char *upper = format_string("%s/upper", layers),
                   *work = format_string("%s/work", layers),
                   *options =
                       format_string("lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=on," UNSHARED,
                                     lower, upper, work);
    return stat(lower, &status) == 0 && mkdir(upper, 0700) == 0 && mkdir(work, 0700) == 0 &&
           chown(upper, status.st_uid, status.st_gid) == 0 &&
           chmod(upper, status.st_mode & ALLPERMS) == 0 &&
           mount_new("overlay", target, MS_NOSUID | MS_NODEV | MS_NOATIME, options);
}

/* The overlay writes as whoever has mounted it, and the disk knows only the jail's ids. */
static bool act_as(uid_t uid) {
    return prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) == 0 && setfsuid(uid) >= 0 &&
           setfsgid(uid) >= 0 && prctl(PR_SET_SECUREBITS, 0) == 0;
}

static bool mount_private(unsigned index, const char *lower, const char *target) {
    AUTO_FREE char *layers = format_string("disk/volume-%u", index),
                   *upper = format_string("%s/upper", layers),
                   *shown = format_string(JAIL_VOLUME_UPPER_PREFIX "%u", index);
    return mkdir(layers, 0700) == 0 && mount_overlay(lower, layers, target) &&
           bind_path(upper, shown, MS_RDONLY | INERT);
}

static int mount_volume(const struct launcher_request *request, unsigned index, int namespace,
                        uid_t root, struct failure *failure) {
    const struct launcher_volume *volume = &request->volumes[index];
    AUTO_FREE char *target = format_string(JAIL_VOLUME_PREFIX "%u", index),
                   *lower = format_string(JAIL_VOLUME_LOWER_PREFIX "%u", index);
    bool is_written = volume->working_copy || volume->is_private;
    bool is_good = mount_version(volume->artifact, is_written ? lower : target, namespace);
    if (is_good && volume->working_copy) {
        AUTO_CLOSE int file = artifact_open_changes(volume->working_copy, O_CREAT | O_EXCL);
        if (lasting_disk_make(file, MIN(volume->room_bytes, VMM_VOLUME_BYTES_MAX), request, PLAIN,
                              failure) < 0)
            return failure->error;
        is_good = map_disk(namespace) && act_as(root) &&
                  mount_overlay(lower + 1, MAPPED, target + 1) && act_as(0) && unmount(MAPPED);
    } else if (is_good && volume->is_private) {
        is_good = mount_private(index, lower + 1, target + 1);
    }
    return is_good ? 0 : fail_errno(failure, "cannot mount its volumes");
}

int volumes_mount(const struct launcher_request *request, int namespace, uid_t root,
                  struct failure *failure) {
    for (unsigned i = 0; i < VMM_VOLUMES_MAX && request->volumes[i].artifact; i++)
        if (mount_volume(request, i, namespace, root, failure) < 0)
            return failure->error;
    return 0;
}

bool volume_mount_source(const struct launcher_volume *volume, int namespace) {
    AUTO_CLOSE int file = artifact_open_changes(volume->working_copy, 0);
    return file >= 0 && mount_version(volume->artifact, "/lower", namespace) &&
           lasting_disk_mount(file, PLAIN) && map_disk(namespace) &&
           mount_new("overlay", &IMPORTER_SOURCE_DIR[1], MS_RDONLY | INERT,
                     "lowerdir=" MAPPED "/upper:lower,redirect_dir=follow," UNSHARED) &&
           unmount(MAPPED) && unmount("lower");
}
