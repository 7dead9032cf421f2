#include "root/launcher/user_jail.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/cleanup.h"
#include "lib/io.h"
#include "root/launcher/jail.h"

#define NOBODY 65534

/* The inmate runs as root, and gVisor's kernel as nobody: both are this slot's alone. The ids
 * between are shared by all slots, and own only files, on disks that no other slot can reach. */
int make_user_namespace(uid_t first_uid, uint32_t slot) {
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
    snprintf(map, sizeof map, "0 %u 1\n1 %u %d\n%d %u 1\n", first_uid + slot,
             first_uid + 2 * LAUNCHER_SLOTS_MAX, NOBODY - 1, NOBODY,
             first_uid + LAUNCHER_SLOTS_MAX + slot);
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

bool mount_new(const char *type, const char *target, unsigned long flags, const char *options) {
    return mkdir(target, 0755) == 0 && mount(type, target, type, flags, options) == 0;
}

bool bind_path(const char *source, const char *target, unsigned long flags) {
    struct stat status;
    return stat(source, &status) == 0 && make_parents(target + 1) == 0 &&
           (S_ISDIR(status.st_mode) ? mkdir(target + 1, 0755) : mknod(target + 1, S_IFREG, 0)) ==
               0 &&
           mount(source, target + 1, NULL, MS_BIND, NULL) == 0 &&
           mount(NULL, target + 1, NULL, MS_REMOUNT | MS_BIND | MS_NOSUID | flags, NULL) == 0;
}

bool bind_devices(void) {
    static const char *const devices[] = {"/dev/null", "/dev/zero", "/dev/urandom"};
    bool good = true;
    for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
        good = good && bind_path(devices[i], devices[i], MS_NOEXEC);
    return good;
}

bool mount_tree(int tree, const char *target, struct mount_attr attributes) {
    attributes.attr_set |= MOUNT_ATTR_NODEV;
    return mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) == 0 &&
           mkdir(target + 1, 0755) == 0 &&
           move_mount(tree, "", AT_FDCWD, target + 1, MOVE_MOUNT_F_EMPTY_PATH) == 0;
}

bool mount_mapped(int tree, const char *target, int namespace, uint64_t attributes) {
    return mount_tree(tree, target,
                      (struct mount_attr){MOUNT_ATTR_IDMAP | attributes, .userns_fd = namespace});
}

bool enter_user_jail(int namespace) {
    return pivot_here() == 0 &&
           mount(NULL, "/", NULL, MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) == 0 &&
           enter_cgroup_namespace() && setgroups(0, NULL) == 0 &&
           setns(namespace, CLONE_NEWUSER) == 0 && setresgid(0, 0, 0) == 0 &&
           setresuid(0, 0, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}
