/* In a microVM: from the initramfs to a usable system, which listens on vsock. */
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* After sys/socket.h, which it relies on. */
#include <linux/vm_sockets.h>

#include "guest-agent/connection.h"
#include "guest-agent/packed_root.h"
#include "guest-agent/platform.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/interface.h"
#include "lib/io.h"
#include "lib/log.h"
#include "mayfly/agent_protocol.h"
#include "mayfly/guest_link.h"

#define OPEN_FILES_MAX 65536
#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

struct mount_point {
    const char *source, *target, *type;
    unsigned long flags;
    const char *options;
};

static const struct mount_point first_mounts[] = {
    {"dev", "/dev", "devtmpfs", MS_NOSUID, NULL},
    /* The disk is sparse, so its inode tables read as zeros without being written. */
    {"/dev/vdb", "/disk", "ext4", MS_NOATIME, "noinit_itable,no_prefetch_block_bitmaps"},
};

/* Without xino, files would seem to lie on other devices than their folders. */
static const struct mount_point root = {
    "overlay", "/merged", "overlay", MS_NOATIME,
    "lowerdir=/image,upperdir=/disk/upper,workdir=/disk/work,xino=on"};

static const struct mount_point system_mounts[] = {
    {"proc", "/proc", "proc", INERT, NULL},
    {"sys", "/sys", "sysfs", INERT, NULL},
    {"cgroup", "/sys/fs/cgroup", "cgroup2", INERT, NULL},
    {"dev", "/dev", "devtmpfs", MS_NOSUID, NULL},
    {"devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
    {"shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, NULL},
    {"mqueue", "/dev/mqueue", "mqueue", INERT, NULL},
    {"run", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755"},
};

static const char *const links[][2] = {
    {"/proc/self/fd", "/dev/fd"},
    {"/proc/self/fd/0", "/dev/stdin"},
    {"/proc/self/fd/1", "/dev/stdout"},
    {"/proc/self/fd/2", "/dev/stderr"},
};

static struct overlay overlay;

static int mount_all(const struct mount_point *points, size_t count) {
    for (const struct mount_point *point = points; point < points + count; point++) {
        mkdir(point->target, 0755);
        if (mount(point->source, point->target, point->type, point->flags, point->options) < 0)
            return log_errno("cannot mount %s on %s", point->type, point->target);
    }
    return 0;
}

static int switch_root(void) {
    if (mount_all(first_mounts, ARRAY_SIZE(first_mounts)) < 0)
        return -EIO;
    if (mkdir("/image", 0755) < 0 || mount_packed_root("/dev/vda", "/image", 0) < 0)
        return log_errno("cannot mount the image");
    mkdir("/disk/upper", 0755);
    mkdir("/disk/work", 0755);
    if (mount_all(&root, 1) < 0)
        return -EIO;
    /* The third is a mount of its own, on which nothing else will be mounted. */
    overlay = (struct overlay){
        open("/image", O_PATH | O_CLOEXEC), open("/disk/upper", O_PATH | O_CLOEXEC),
        open_tree(AT_FDCWD, root.target, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)};
    if (chdir(root.target) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return log_errno("cannot switch to the new root");
    return 0;
}

/* Stacks the disk on the image, makes that the root, and mounts the rest. */
static int boot(void) {
    umask(022);
    if (switch_root() < 0 || mount_all(system_mounts, ARRAY_SIZE(system_mounts)) < 0)
        return -EIO;
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return log_errno("cannot link %s", links[i][1]);
    if (mkdir(AGENT_RUN_DIR, 0711) < 0)
        return log_errno("cannot make %s", AGENT_RUN_DIR);
    /* It would wake the guest twice a second. */
    write_text(AT_FDCWD, "/proc/sys/vm/compaction_proactiveness", "0");
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){OPEN_FILES_MAX, OPEN_FILES_MAX});
    return interface_raise("lo", NULL) < 0 ? log_errno("cannot raise loopback") : 0;
}

/* The kernel boots on one. */
static int start_other_cpus(void) {
    for (unsigned cpu = 1;; cpu++) {
        AUTO_FREE char *path = format_string("/sys/devices/system/cpu/cpu%u/online", cpu);
        int result = access(path, F_OK) < 0 ? -ENOENT : write_text(AT_FDCWD, path, "1");
        if (result < 0)
            return result == -ENOENT ? 0 : log_errno("cannot start CPU %u", cpu);
    }
}

static void on_listener(struct watch *watch, uint32_t events) {
    int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        connection_add(fd);
}

static int listen_on_vsock(void) {
    if (start_other_cpus() < 0)
        return -EIO;
    const int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY, .svm_port = AGENT_VSOCK_PORT};
    int listener = socket(AF_VSOCK, type, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return log_errno("cannot listen on vsock");

    /* The VMM refuses this call, and takes it as the sign to put the core's through. */
    AUTO_CLOSE int knock = socket(AF_VSOCK, type & ~SOCK_NONBLOCK, 0);
    address.svm_cid = VMADDR_CID_HOST;
    (void)connect(knock, (struct sockaddr *)&address, sizeof address);
    static struct watch watch = {.ready = on_listener};
    watch.fd = listener;
    return watch_set(&watch, EPOLLIN);
}

static int connect_link(void) {
    write_text(AT_FDCWD, "/proc/sys/net/ipv6/conf/" GUEST_DEVICE "/disable_ipv6", "1");
    return interface_raise(GUEST_DEVICE, NULL)
               ?: interface_set_address(GUEST_DEVICE, GUEST_ADDRESS, GUEST_LINK_BITS, true)
               ?: interface_add_neighbour(GUEST_DEVICE, GATEWAY_ADDRESS, GATEWAY_MAC)
               ?: interface_add_default_route(GUEST_DEVICE, GATEWAY_ADDRESS);
}

const struct platform *platform = &microvm_platform;

const struct platform microvm_platform = {true, boot, listen_on_vsock, connect_link, &overlay};
