#include "cli/backup/backup.h"

#include <pwd.h>

#include "cli/local.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "mayfly/state_folder.h"

static int find_user(const char *name, struct host_places *places, struct failure *failure) {
    const struct passwd *entry = getpwnam(name);
    uint64_t uid = entry ? entry->pw_uid : 0;
    if (!entry && !parse_number(name, 10, &uid))
        return fail(failure, -ENOENT, "the config's user \"%s\" does not exist", name);
    places->uid = uid;
    places->gid = entry ? entry->pw_gid : uid;
    return 0;
}

int host_places_find(const struct invocation *invocation, struct host_places *places,
                     struct failure *failure) {
    AUTO_BUFFER struct buffer text = {0};
    if (geteuid() != 0)
        return fail(failure, -EPERM, "only root can read and write a host's keys; use sudo");
    if (local_config(option_of(invocation, "config"), &text, failure) < 0)
        return failure->error;
    AUTO_FREE char *etcd = local_setting(text.data, "etcd", ""),
                   *s3_url = local_setting(text.data, "s3_url", ""),
                   *dir = local_setting(text.data, "dir", ""),
                   *key = local_setting(text.data, "master_key", ""),
                   *user = local_setting(text.data, "user", "");
    if (*etcd)
        return fail(failure, -ENOTSUP,
                    "this host is in a fleet, whose state is in etcd and the store; "
                    "operating/fleet.md in the docs says how to back those up");
    places->state_dir = local_setting(text.data, "state_dir", "");
    places->store_dir = *s3_url ? NULL
                        : *dir  ? copy_string(dir)
                                : format_string("%s/" STORE_DIR, places->state_dir);
    places->master_key = *key ? copy_string(key) : NULL;
    return find_user(user, places, failure);
}

void host_places_free(struct host_places *places) {
    free(places->state_dir);
    free(places->store_dir);
    free(places->master_key);
}

void checksum_entry(struct hasher *checksum, struct archive_entry *entry) {
    const char *path = archive_entry_pathname(entry) ?: "";
    /* A tar ends a folder's name with a slash. */
    size_t size = strlen(path) - (*path && path[strlen(path) - 1] == '/');
    AUTO_FREE char *text = format_string(
        "%.*s %o %ld %ld %s", (int)size, path, archive_entry_perm(entry), archive_entry_uid(entry),
        archive_entry_gid(entry), archive_entry_hardlink(entry) ?: archive_entry_symlink(entry) ?: "");
    hasher_add_string(checksum, text);
}

int fail_backup(struct archive *archive, const char *what, struct failure *failure) {
    int error = archive_errno(archive);
    return fail(failure, -EIO, "%s: %s%s%s", what, archive_error_string(archive) ?: "it fails",
                error == ENOSPC ? ": " : "", error == ENOSPC ? strerror(error) : "");
}

void archive_release(struct archive **archive) {
    archive_free(*archive);
}
