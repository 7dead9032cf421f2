#include "guest-agent/set_uid.h"

#include <sys/mount.h>

#include "guest-agent/platform.h"

static bool was_allowed = true;

bool set_uid_is_allowed(void) {
    return was_allowed;
}

static int remount(const char *path, bool is_allowed) {
    return mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | (is_allowed ? 0 : MS_NOSUID), NULL);
}

/* Under gVisor, /tmp is a mount of its own. All other mounts never allow it. */
int set_uid_allow(bool is_allowed, struct failure *failure) {
    if (is_allowed != was_allowed &&
        (remount("/", is_allowed) < 0 ||
         (!platform->has_own_kernel && remount("/tmp", is_allowed) < 0)))
        return fail_errno(failure, "cannot apply the policy on sudo");
    was_allowed = is_allowed;
    return 0;
}
