#include "guest-agent/files/within_volume.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "guest-agent/settings.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

static struct account user;

static int set_owner(const char *path, const json_t *request, bool is_new) {
    const json_t *uid = json_object_get(request, "uid"), *gid = json_object_get(request, "gid");
    return lchown(path,
                  uid      ? (uid_t)json_integer_value(uid)
                  : is_new ? user.uid
                           : (uid_t)-1,
                  gid      ? (gid_t)json_integer_value(gid)
                  : is_new ? user.gid
                           : (gid_t)-1);
}

int volume_enter(const char *path, const json_t *request, struct failure *failure) {
    struct stat status;
    if (settings_account(NULL, &user, failure) < 0)
        return failure->error;
    if (chroot(json_get_string(request, "root")) < 0 || chdir("/") < 0)
        return fail_errno(failure, "cannot enter the volume");
    if (!json_get_bool(request, "creates"))
        return 0;
    if (!json_get_bool(request, "force") && lstat(path, &status) == 0)
        return fail(failure, -EBUSY, "%.400s exists; pass force", path);
    AUTO_FREE char *copy = copy_string(path);
    for (char *slash = copy; (slash = strchr(slash + 1, '/')) && slash[1]; *slash = '/') {
        *slash = '\0';
        if (mkdir(copy, 0755) == 0 ? set_owner(copy, request, true) < 0 : errno != EEXIST)
            return fail_errno(failure, "cannot make %.400s", copy);
    }
    return 0;
}

int transfer_attributes(const char *path, const json_t *request, struct failure *failure) {
    const json_t *mode = json_object_get(request, "mode");
    AUTO_CLOSE int folder = open("/", O_RDONLY | O_CLOEXEC);
    if (set_owner(path, request, json_get_bool(request, "is_new")) < 0 ||
        (mode && chmod(path, json_integer_value(mode)) < 0) || syncfs(folder) < 0)
        return fail_errno(failure, "cannot change %.400s", path);
    return transfer_entry(path, request, failure);
}
