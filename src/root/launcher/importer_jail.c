#include "root/launcher/importer_jail.h"

#include <fcntl.h>
#include <sched.h>

#include "lib/cleanup.h"
#include "lib/log.h"
#include "mayfly/importer_protocol.h"
#include "root/launcher/artifacts.h"
#include "root/launcher/gvisor_volumes.h"
#include "root/launcher/user_jail.h"

static const struct cgroup_limits importer_limits = {
    .cpus = 2, .memory_bytes = 2 * GIB, .tasks = 256};

static uid_t first_uid;
static int program = -1;

int importer_prepare(const struct launcher_settings *settings) {
    first_uid = settings->first_uid;
    program = open_helper(settings, "mayfly-importer");
    return MIN(program, 0);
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
    AUTO_CLOSE int artifact = artifact_open(request->artifact);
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
    int result = cgroup_create(request->slot, &importer_limits) ?: artifact_make(request->artifact);
    result = result < 0 ? fail_because(&failure, result, "cannot make its cgroup and its folder")
                        : jail_start(&inmate, request, &failure);
    if (result < 0)
        log_error("the importer in slot %u: %s", request->slot, failure.text);
    return result;
}
