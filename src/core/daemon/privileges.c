#include "core/daemon/privileges.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/cleanup.h"
#include "lib/config/values.h"
#include "lib/text.h"
#include "lib/unprivileged.h"
#include "mayfly/launcher_protocol.h"

int core_user_find(const struct config *config, struct core_user *ret_user,
                   struct failure *failure) {
    if (geteuid() != 0)
        return fail(failure, -EPERM,
                    "mayflyd must start as root, to build jails; it then gives root up. Use sudo");

    uint64_t uid = 0;
    const struct passwd *entry = getpwnam(config->user);
    if (entry)
        uid = entry->pw_uid;
    else if (!parse_number(config->user, 10, &uid) || uid > INT32_MAX)
        return fail(failure, -ENOENT,
                    "user: there is no \"%s\". Make it with `useradd --system %s`, or name another",
                    config->user, config->user);
    if (uid == 0 || uid - config->isolation.first_uid < LAUNCHER_UID_COUNT)
        return fail(failure, -EINVAL, "user: \"%s\" is root, or has one of the sandboxes' uids",
                    config->user);
    *ret_user = (struct core_user){uid, entry ? entry->pw_gid : uid};
    return 0;
}

int enter_state_dir(const char *path, const struct core_user *user, struct failure *failure) {
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return fail_errno(failure, "state_dir: cannot make %s", path);
    /* Never closed: it holds the lock. */
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0)
        return fail(failure, -EBUSY, "state_dir: another mayflyd uses %s. Stop it first", path);
    if (fd < 0 || fchown(fd, user->uid, user->gid) < 0 || fchmod(fd, 0700) < 0 || fchdir(fd) < 0)
        return fail_errno(failure, "state_dir: cannot take over %s", path);
    return 0;
}

int listen_on(const char *address, struct failure *failure) {
    struct sockaddr_storage storage;
    socklen_t size = parse_address(address, &storage);
    AUTO_CLOSE int fd = socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&storage, size) < 0 || listen(fd, SOMAXCONN) < 0)
        return fail_errno(failure, "listen: cannot listen on %s", address);
    return take_fd(&fd);
}

int drop_privileges(const struct core_user *user, struct failure *failure) {
    raise_descriptor_limit();
    int result = become_unprivileged(user->uid, user->gid);
    return result < 0 ? fail_because(failure, result, "cannot give up root") : 0;
}
