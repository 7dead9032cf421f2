/* runsc's jail. runsc builds namespaces of its own, so here it is root, but of a user namespace
 * only: on the host it is the slot's uid.
 *
 * The guest's root is an overlay. Below is the image, mounted through the same user namespace, so
 * that its files keep their owners; above is the session's disk. */
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/interface.h"
#include "base/io.h"
#include "launcher/gvisor_disk.h"
#include "launcher/jail.h"
#include "mayfly/guest_link.h"
#include "mayfly/gvisor_jail.h"

#define NOBODY 65534
/* runsc's own three processes, with Go's threads and heap. */
#define HELPER_TASKS 128
#define OVERHEAD_BYTES (128 * MIB)
/* A guest's process is a stub on the host, and holds one of gVisor's threads while it runs. */
#define TASKS_PER_PROCESS 3
#define DESCRIPTORS_WANTED 65536
#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

static struct launcher_settings settings;

static int prepare(const struct launcher_settings *given) {
    settings = *given;
    return 0;
}

static struct cgroup_limits limits_for(const struct launcher_request *request) {
    return (struct cgroup_limits){request->vcpus, request->memory_mib * MIB + OVERHEAD_BYTES,
                                  (uint64_t)request->processes * TASKS_PER_PROCESS + HELPER_TASKS};
}

/* The core names an image by its folder's numbers, so it cannot name anything else. */
static int enter_image_folder(const struct launcher_request *request) {
    AUTO_CLOSEDIR DIR *images = opendir(settings.images_dir);
    for (const struct dirent *entry; images && (entry = readdir(images));) {
        struct stat status;
        if (entry->d_name[0] != '.' && fstatat(dirfd(images), entry->d_name, &status, 0) == 0 &&
            status.st_dev == request->image_device && status.st_ino == request->image_inode)
            return fchdir(dirfd(images)) < 0 ? -1 : chdir(entry->d_name);
    }
    errno = ENOENT;
    return -1;
}

/* runsc runs as root, and gVisor's kernel as nobody: both are this slot's alone. The ids between
 * are shared by all slots, and own only files, on disks that no other slot can reach. */
static int make_user_namespace(uint32_t slot) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    pid_t holder = fork();
    if (holder == 0) {
        unshare(CLONE_NEWUSER);
        close(ends[1]);
        pause();
    }
    close(ends[1]);
    AUTO_CLOSE int unshared = ends[0];
    if (holder < 0 || read(unshared, &(char){0}, 1) < 0)
        return -1;

    char path[32], map[128];
    snprintf(path, sizeof path, "proc/%d", holder);
    uid_t first = settings.first_uid;
    snprintf(map, sizeof map, "0 %u 1\n1 %u %d\n%d %u 1\n", first + slot,
             first + 2 * LAUNCHER_SLOTS_MAX, NOBODY - 1, NOBODY, first + LAUNCHER_SLOTS_MAX + slot);
    AUTO_CLOSE int process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int namespace = write_text(process, "uid_map", "%s", map) < 0 ||
                            write_text(process, "gid_map", "%s", map) < 0
                        ? -1
                        : openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
    int error = errno;
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    errno = error;
    return namespace;
}

/* `target` is a path in the jail's root, which is the working folder for now. */
static bool bind_file(const char *source, const char *target, unsigned long flags) {
    return mknod(target + 1, S_IFREG, 0) == 0 &&
           mount(source, target + 1, NULL, MS_BIND, NULL) == 0 &&
           mount(NULL, target + 1, NULL, MS_REMOUNT | MS_BIND | MS_NOSUID | flags, NULL) == 0;
}

static bool bind_files(uint32_t slot) {
    static const char *const devices[] = {"/dev/null", "/dev/zero", "/dev/urandom"};
    char path[PATH_MAX];
    bool good = mkdir("dev", 0755) == 0;
    for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
        good = good && bind_file(devices[i], devices[i], MS_NOEXEC);
    if (good && cgroup_events_path(slot, CONTROLLER_MEMORY, path))
        good = bind_file(path, JAIL_MEMORY_EVENTS, MS_RDONLY);
    if (good && cgroup_events_path(slot, CONTROLLER_PIDS, path))
        good = bind_file(path, JAIL_TASK_EVENTS, MS_RDONLY);
    snprintf(path, sizeof path, "%s/stat-flags.so", settings.helpers_dir);
    good = good && bind_file(path, JAIL_SHIM, MS_RDONLY);
    snprintf(path, sizeof path, "%s/mayfly-agent", settings.helpers_dir);
    return good && bind_file(path, JAIL_AGENT, MS_RDONLY) &&
           bind_file(settings.runsc, JAIL_RUNSC, MS_RDONLY);
}

static bool mount_new(const char *type, const char *target, unsigned long flags,
                      const char *options) {
    return mkdir(target, 0755) == 0 && mount(type, target, type, flags, options) == 0;
}

static int mount_guest_root(const struct launcher_request *request, int image, int namespace,
                            struct failure *failure) {
    struct mount_attr mapped = {.attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_RDONLY,
                                .userns_fd = namespace};
    if (mount_setattr(image, "", AT_EMPTY_PATH, &mapped, sizeof mapped) < 0 ||
        mkdir("image", 0755) < 0 ||
        move_mount(image, "", AT_FDCWD, "image", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(failure,
                          "images_dir must be on ext4, XFS or Btrfs; cannot map the image");

    /* Without loop devices the disk is memory, and the memory limit is all that bounds it. */
    bool in_memory =
        (settings.unenforced & UNENFORCED_DISK) && access("/dev/loop-control", F_OK) < 0;
    if (in_memory ? !mount_new("tmpfs", "disk", MS_NOSUID | MS_NODEV, NULL)
                  : mkdir("disk", 0755) < 0)
        return fail_errno(failure, "cannot make its disk");
    if (!in_memory && disk_mount(settings.state_dir, request, "disk", failure) < 0)
        return failure->error;

    uid_t root = settings.first_uid + request->slot;
    if (mkdir("disk/upper", 0755) < 0 || chown("disk/upper", root, root) < 0 ||
        mkdir("disk/work", 0700) < 0 ||
        !mount_new(
            "overlay", &JAIL_GUEST_ROOT[1], MS_NOSUID | MS_NODEV | MS_NOATIME,
            "lowerdir=image,upperdir=disk/upper,workdir=disk/work,xino=auto,redirect_dir=on") ||
        umount2("image", MNT_DETACH) < 0 || umount2("disk", MNT_DETACH) < 0 || rmdir("image") < 0 ||
        rmdir("disk") < 0)
        return fail_errno(failure, "this needs Linux 5.19 or later; cannot mount the overlay");
    return 0;
}

/* runsc takes its device at start, so each has one, whose other end lies here, unused, until a
 * gateway needs it. runsc must be able to change this namespace, so no wall is in it. */
static int make_dead_end(void) {
    if (unshare(CLONE_NEWNET) < 0)
        return -errno;
    return interface_make_pair(GUEST_DEVICE, GATEWAY_DEVICE) ?: interface_raise("lo", NULL)
               ?: interface_raise(GUEST_DEVICE, GUEST_MAC)
               ?: interface_set_address(GUEST_DEVICE, GUEST_ADDRESS, GUEST_LINK_BITS, true)
               ?: interface_add_default_route(GUEST_DEVICE, GATEWAY_ADDRESS);
}

/* Older releases of runsc take a namespace that has net.core.rmem_default for the host's, and newer
 * kernels give every namespace one. The cover holds only in the namespace where it is mounted. */
static int hide_network_settings(void) {
    return unshare(CLONE_NEWNS) < 0 ||
                   mount("none", "/proc/sys/net/core", "tmpfs", INERT | MS_RDONLY, "size=4k") < 0
               ? -errno
               : 0;
}

/* runsc can mount a /proc only while another is in full view. */
static bool mount_proc(void) {
    return mount_new("proc", "proc", INERT, NULL) && mount_new("proc", "whole-proc", INERT, NULL);
}

static int enter(const struct launcher_request *request, struct failure *failure) {
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 || enter_image_folder(request) < 0)
        return fail_errno(failure, "cannot find the image");
    AUTO_CLOSE int image = open_tree(AT_FDCWD, "root", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    /* The new root is built over the image's own, which is sure to exist. */
    if (image < 0 ||
        mount("jail", "root", "tmpfs", MS_NOSUID | MS_NODEV, "size=64k,mode=755") < 0 ||
        chdir("root") < 0 || !mount_proc() ||
        !mount_new("tmpfs", "tmp", INERT, "size=1m,mode=1777") || !bind_files(request->slot))
        return fail_errno(failure, "cannot build its root");

    AUTO_CLOSE int namespace = make_user_namespace(request->slot);
    if (namespace < 0)
        return fail_errno(failure, "cannot make its user namespace");
    if (mount_guest_root(request, image, namespace, failure) < 0)
        return failure->error;

    /* Where the host allows no more than the launcher has, that will do. */
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS_WANTED, DESCRIPTORS_WANTED});
    if (pivot_here() < 0 ||
        mount(NULL, "/", NULL, MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0 ||
        setgroups(0, NULL) < 0 || setns(namespace, CLONE_NEWUSER) < 0 || setresgid(0, 0, 0) < 0 ||
        setresuid(0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(failure, "cannot give up root");
    int result = make_dead_end() ?: hide_network_settings();
    return result < 0 ? fail_because(failure, result, "this needs veth; cannot make its network")
                      : 0;
}

const struct jail_kind gvisor_jail = {"gvisor", "mayfly-keeper", prepare, limits_for, enter};
