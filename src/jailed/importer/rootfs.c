#include "jailed/importer/rootfs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "jailed/importer/trees.h"
#include "lib/account.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"
#include "mayfly/agent_protocol.h"

static int provide_folder(const char *path, mode_t mode, const struct account *owner) {
    if (access(path, F_OK) == 0)
        return 0;
    return make_parents(path)
               ?: mkdir(path, mode) < 0 || chmod(path, mode) < 0 ||
                      chown(path, owner->uid, owner->gid) < 0
                  ? -errno
                  : 0;
}

static int prepare_within(const char *user, const char *cwd, struct failure *failure) {
    static const char *const folders[] = {"/dev", "/etc", "/proc", "/run", "/sys"};
    static const char *const own_files[] = {"/etc/hostname", "/etc/hosts", "/etc/machine-id",
                                            "/etc/resolv.conf"};
    const struct account root = {0};
    struct account account;
    if (account_find(user, &account, failure) < 0)
        return failure->error;
    int result = chmod("/", 0755) < 0 ? -errno : provide_folder("/tmp", S_ISVTX | 0777, &root);
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        result = result ?: provide_folder(folders[i], 0755, &root);
    for (size_t i = 0; i < ARRAY_SIZE(own_files); i++)
        result = result ?: replace_file(own_files[i], "", 0, 0644);
    result = result ?: provide_folder(WORKSPACE, 0755, &account) ?: provide_folder(cwd, 0755, &account);
    return result < 0 ? fail_because(failure, result, "cannot give it its folders") : 0;
}

/* From within, so that its links mean what they will mean to a guest. */
int rootfs_prepare(const char *user, const char *cwd, struct failure *failure) {
    AUTO_CLOSE int jail = open("/", O_PATH | O_CLOEXEC), artifact = open(".", O_PATH | O_CLOEXEC);
    if (chroot(ROOT) < 0 || chdir("/") < 0)
        return fail_errno(failure, "cannot enter it");
    int result = prepare_within(user, cwd, failure);
    return fchdir(jail) < 0 || chroot(".") < 0 || fchdir(artifact) < 0
               ? fail_errno(failure, "cannot leave it")
               : result;
}
