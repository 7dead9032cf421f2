#include "root/launcher/artifacts.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"
#include "mayfly/importer_protocol.h"
#include "root/launcher/gvisor_volumes.h"
#include "root/launcher/user_jail.h"

#define FOLDER (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static const struct cgroup_limits importer_limits = {
    .cpus = 2, .memory_bytes = 2 * GIB, .tasks = 256};

static uid_t first_uid;
static char *path;
static int artifacts = -1, program = -1;
static struct stat identity;

struct name {
    char text[32];
};

static struct name name_of(uint64_t id, const char *suffix) {
    struct name name;
    snprintf(name.text, sizeof name.text, "%lu%s", id, suffix);
    return name;
}

/* The core owns the state folder, and could put another folder in this one's place. */
int artifacts_prepare(const struct launcher_settings *settings) {
    first_uid = settings->first_uid;
    path = format_string("%s/" ARTIFACTS_DIR, settings->state_dir);
    mkdir(path, 0755);
    artifacts = open(path, FOLDER);
    if (artifacts < 0 || fstat(artifacts, &identity) < 0 || (errno = EPERM, identity.st_uid != 0))
        return log_errno("%s must be a folder of root's", path);
    if (note_host_mounts() < 0)
        return log_errno("cannot open the host's mounts");
    program = open_helper(settings, "mayfly-importer");
    return MIN(program, 0);
}

static int open_within(struct name name, int flags) {
    struct stat status;
    AUTO_CLOSE int here = open(path, FOLDER);
    if (here < 0 || fstat(here, &status) < 0)
        return -1;
    errno = ESTALE;
    return status.st_dev == identity.st_dev && status.st_ino == identity.st_ino
               ? openat(here, name.text, flags, 0600)
               : -1;
}

/* An importer has written it, so a link in it must not lead anywhere. */
int artifact_clone_root(uint64_t id) {
    AUTO_CLOSE int artifact = open_within(name_of(id, ""), FOLDER),
                   root = openat(artifact, "root", FOLDER);
    return root < 0 ? -1 : open_tree(root, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
}

/* It lies beside the artifacts, where no importer can write. */
int artifact_open_changes(uint64_t id, int flags) {
    return open_within(name_of(id, CHANGES_SUFFIX), flags | O_RDWR | O_CLOEXEC);
}

/* With this folder as its root, no link that an importer has made can lead it astray. */
int artifact_remove(uint64_t id) {
    pid_t child = fork();
    if (child == 0) {
        bool is_confined = fchdir(artifacts) == 0 && chroot(".") == 0 &&
                           close_range(LAUNCHER_SOCKET_FD, ~0u, 0) == 0;
        unlinkat(is_confined ? AT_FDCWD : -1, name_of(id, CHANGES_SUFFIX).text, 0);
        _exit(is_confined && remove_tree(name_of(id, "").text) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return child < 0 ? -errno : 0;
}

/* The host's programs, and what they need in order to reach a registry. */
static bool bind_system(void) {
    static const char *const settings[] = {"/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf",
                                           "/etc/ssl/certs", "/etc/containers"};
    bool good = bind_devices() && bind_path("/usr", "/usr", MS_RDONLY | MS_NODEV) &&
                symlink("usr/bin", "bin") == 0 && symlink("usr/lib", "lib") == 0 &&
                symlink("usr/lib64", "lib64") == 0 && symlink("usr/sbin", "sbin") == 0;
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        good = good && (access(settings[i], F_OK) < 0 ||
                        bind_path(settings[i], settings[i], MS_RDONLY | INERT));
    return good;
}

static int enter(const struct launcher_request *request, struct failure *failure) {
    if (enter_host_mounts() < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return fail_errno(failure, "cannot copy the host's mounts");
    AUTO_CLOSE int artifact = open_within(name_of(request->artifact, ""), FOLDER);
    AUTO_CLOSE int tree =
        open_tree(artifact, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0 ||
        mount("jail", "/proc", "tmpfs", MS_NOSUID | MS_NODEV, "size=64k,mode=755") < 0 ||
        chdir("/proc") < 0 || !mount_new("proc", "proc", INERT, NULL) ||
        !mount_new("tmpfs", "tmp", INERT, "size=16m,mode=1777") || !bind_system())
        return fail_errno(failure, "cannot build its root");
    AUTO_CLOSE int namespace = make_user_namespace(first_uid, request->slot);
    if (namespace < 0)
        return fail_errno(failure, "cannot make its user namespace");
    if (!mount_mapped(tree, IMPORTER_WORK_DIR, namespace, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC))
        return fail_errno(failure,
                          "state_dir must be on ext4, XFS or Btrfs; cannot map its folder");
    if (request->volumes->artifact && !volume_mount_source(request->volumes, namespace))
        return fail_errno(failure, "cannot mount the volume");
    return enter_user_jail(namespace) ? 0 : fail_errno(failure, "cannot give up root");
}

int importer_spawn(const struct launcher_request *request, int socket) {
    const struct inmate inmate = {
        "mayfly-importer", program, {socket}, 1, request->needs_network ? 0 : CLONE_NEWNET, enter};
    struct failure failure = {.error = -EIO};
    int result = cgroup_create(request->slot, &importer_limits)
                     ?: mkdirat(artifacts, name_of(request->artifact, "").text, 0711) < 0 ? -errno
                                                                                          : 0;
    result = result < 0 ? fail_because(&failure, result, "cannot make its cgroup and its folder")
                        : jail_start(&inmate, request, &failure);
    if (result < 0)
        log_error("the importer in slot %u: %s", request->slot, failure.text);
    return result;
}
