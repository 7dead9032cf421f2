/* runsc's jail. runsc builds namespaces of its own, so here it is root, but of a user namespace
 * only: on the host it is the slot's uid.
 *
 * The guest's root is an overlay. Below is the image, mounted through the same user namespace, so
 * that its files keep their owners; above is the session's disk. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/interface.h"
#include "lib/io.h"
#include "lib/runsc_folder.h"
#include "mayfly/guest_link.h"
#include "mayfly/gvisor_jail.h"
#include "root/launcher/artifacts.h"
#include "root/launcher/gvisor_disk.h"
#include "root/launcher/gvisor_volumes.h"
#include "root/launcher/jail.h"
#include "root/launcher/user_jail.h"

/* runsc's own three processes, with Go's threads and heap. */
#define HELPER_TASKS 128
/* A guest's process is a stub on the host, and holds one of gVisor's threads. The stub has a thread
 * for each CPU and one more, and keeps them for the next process. */
#define TASKS_PER_PROCESS(cpus) ((cpus) + 3)
#define DESCRIPTORS_WANTED 65536

static struct launcher_settings settings;

static int prepare(const struct launcher_settings *given) {
    settings = *given;
    return 0;
}

static struct cgroup_limits limits_for(const struct launcher_request *request) {
    return (struct cgroup_limits){request->vcpus, request->memory_mib * MIB + JAIL_SPARE_MEMORY,
                                  request->processes * TASKS_PER_PROCESS(request->vcpus) +
                                      HELPER_TASKS};
}

/* The core names an image by its folder's numbers, so it cannot name anything else. */
static int clone_image(const struct launcher_request *request) {
    if (request->artifact)
        return artifact_clone_root(request->artifact);
    AUTO_CLOSEDIR DIR *images = opendir(settings.images_dir);
    for (const struct dirent *entry; images && (entry = readdir(images));) {
        struct stat status;
        if (entry->d_name[0] != '.' && fstatat(dirfd(images), entry->d_name, &status, 0) == 0 &&
            status.st_dev == request->image_device && status.st_ino == request->image_inode)
            return fchdir(dirfd(images)) < 0 || chdir(entry->d_name) < 0
                       ? -1
                       : open_tree(AT_FDCWD, "root", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    }
    errno = ENOENT;
    return -1;
}

static bool bind_counters(uint32_t slot) {
    static const struct {
        enum controller controller;
        const char *names[2], *target;
    } counters[] = {
        {CONTROLLER_MEMORY, {"memory.oom_control", "memory.events"}, JAIL_MEMORY_EVENTS},
        {CONTROLLER_MEMORY, {"memory.stat", "memory.stat"}, JAIL_MEMORY_STATISTICS},
        {CONTROLLER_PIDS, {"pids.events", "pids.events"}, JAIL_TASK_EVENTS},
    };
    char path[PATH_MAX];
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
        if (cgroup_file_path(slot, counters[i].controller, counters[i].names, path) &&
            !bind_path(path, counters[i].target, MS_RDONLY))
            return false;
    return true;
}

static bool bind_files(const struct launcher_request *request) {
    AUTO_FREE char *folder = runsc_folder(settings.runsc, request->runsc_release);
    AUTO_FREE char *earlier = format_string("%s" JAIL_RUNSC, folder);
    AUTO_FREE char *sidecars = format_string("%s" JAIL_SIDECARS, folder);
    AUTO_FREE char *agent = format_string("%s/mayfly-agent", settings.helpers_dir);
    return bind_devices() && bind_counters(request->slot) &&
           bind_path(agent, JAIL_AGENT, MS_RDONLY) &&
           bind_path(request->runsc_release ? earlier : settings.runsc, JAIL_RUNSC, MS_RDONLY) &&
           bind_path(sidecars, JAIL_SIDECARS, MS_RDONLY);
}

/* The core has written it, so no link is followed. */
static bool mount_checkpoint(uint64_t number) {
    AUTO_FREE char *path = format_string(CHECKPOINT_PREFIX "%lu", number);
    struct open_how how = {O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    const struct mount_attr inert = {MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC};
    AUTO_CLOSE int state = open(settings.state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC),
                   folder = (int)syscall(SYS_openat2, state, path, &how, sizeof how),
                   tree =
                       open_tree(folder, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return mount_tree(tree, JAIL_CHECKPOINT, inert);
}

static int mount_guest_root(const struct launcher_request *request, int image, int namespace,
                            struct failure *failure) {
    if (!mount_mapped(image, JAIL_IMAGE, namespace, MOUNT_ATTR_RDONLY))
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
        mkdir(&JAIL_UPPER[1], 0755) < 0 ||
        mount("disk/upper", &JAIL_UPPER[1], NULL, MS_BIND, NULL) < 0 ||
        mount(NULL, &JAIL_UPPER[1], NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | INERT, NULL) < 0)
        return fail_errno(failure, "cannot mount the overlay");
    if (mkdir("disk/scratch", 0700) < 0 || chown("disk/scratch", root, root) < 0 ||
        mkdir(&JAIL_SCRATCH[1], 0755) < 0 ||
        mount("disk/scratch", &JAIL_SCRATCH[1], NULL, MS_BIND, NULL) < 0)
        return fail_errno(failure, "cannot mount its scratch folder");
    if (volumes_mount(request, namespace, root, failure) < 0)
        return failure->error;
    return umount2("disk", MNT_DETACH) < 0 || rmdir("disk") < 0
               ? fail_errno(failure, "cannot hide its disk")
               : 0;
}

/* runsc takes its device at start, so each has one, whose other end lies here, unused, until a
 * gateway needs it. runsc must be able to change this namespace, so no firewall is in it. */
static int make_dead_end(void) {
    if (unshare(CLONE_NEWNET) < 0)
        return -errno;
    return interface_make_pair(GUEST_DEVICE, GATEWAY_DEVICE) ?: interface_raise("lo", NULL)
               ?: interface_raise(GUEST_DEVICE, GUEST_MAC)
               ?: interface_set_address(GUEST_DEVICE, GUEST_ADDRESS, GUEST_LINK_BITS, true)
               ?: interface_add_default_route(GUEST_DEVICE, GATEWAY_ADDRESS);
}

/* runsc can mount a /proc only while another is in full view. */
static bool mount_proc(void) {
    return mount_new("proc", "proc", INERT, NULL) && mount_new("proc", "whole-proc", INERT, NULL);
}

/* runsc reads there how much memory to show the guest. */
static bool show_memory(const struct launcher_request *request) {
    AUTO_CLOSE int info = open("meminfo", O_WRONLY | O_CREAT | O_CLOEXEC, 0444);
    return dprintf(info, "MemTotal: %lu kB\n", request->memory_mib * KIB) > 0 &&
           mount("meminfo", "proc/meminfo", NULL, MS_BIND, NULL) == 0 &&
           mount(NULL, "proc/meminfo", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | INERT, NULL) == 0;
}

static int enter(const struct launcher_request *request, struct failure *failure) {
    AUTO_CLOSE int image =
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ? -1 : clone_image(request);
    if (image < 0)
        return fail_errno(failure, "cannot find the image");
    /* The new root is built over a folder that is sure to exist, and holds nothing that it needs.
     */
    if (mount("jail", "/proc", "tmpfs", MS_NOSUID | MS_NODEV, "size=64k,mode=755") < 0 ||
        chdir("/proc") < 0 || !mount_proc() || !show_memory(request) ||
        !mount_new("tmpfs", "tmp", INERT, "size=1m,mode=1777") || !bind_files(request))
        return fail_errno(failure, "cannot build its root");

    AUTO_CLOSE int namespace = make_user_namespace(settings.first_uid, request->slot);
    if (namespace < 0)
        return fail_errno(failure, "cannot make its user namespace");
    if (mount_guest_root(request, image, namespace, failure) < 0)
        return failure->error;
    if (request->checkpoint && !mount_checkpoint(request->checkpoint))
        return fail_errno(failure, "cannot mount its checkpoint");

    /* Where the host allows no more than the launcher has, that will do. */
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS_WANTED, DESCRIPTORS_WANTED});
    if (!enter_user_jail(namespace))
        return fail_errno(failure, "cannot give up root");
    int result = make_dead_end();
    return result < 0 ? fail_because(failure, result, "this needs veth; cannot make its network")
                      : 0;
}

const struct jail_kind gvisor_jail = {"gvisor", "mayfly-keeper", prepare, limits_for, enter};
