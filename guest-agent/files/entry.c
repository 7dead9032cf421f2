#include "guest-agent/files/entry.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "guest-agent/files/names.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define METADATA_PREFIX "user.e2b."
#define METADATA_BYTES_MAX (4 * KIB)

/* A static program has no NSS, so it reads the files itself; once, since it serves one request. */
static json_t *read_names(void) {
    json_t *names = json_object();
    char key[16];
    AUTO_FCLOSE FILE *users = fopen("/etc/passwd", "re");
    for (const struct passwd *user; users && (user = fgetpwent(users));) {
        snprintf(key, sizeof key, "u%u", user->pw_uid);
        json_object_update_missing_new(
            names, json_pack("{s:o}", key, json_repaired_string(user->pw_name)));
    }
    AUTO_FCLOSE FILE *groups = fopen("/etc/group", "re");
    for (const struct group *group; groups && (group = fgetgrent(groups));) {
        snprintf(key, sizeof key, "g%u", group->gr_gid);
        json_object_update_missing_new(
            names, json_pack("{s:o}", key, json_repaired_string(group->gr_name)));
    }
    return names;
}

/* `kind` is u or g. */
static json_t *name_of(char kind, unsigned id) {
    static json_t *names;
    names = names ?: read_names();
    AUTO_FREE char *key = format_string("%c%u", kind, id);
    return json_incref(json_object_get(names, key)) ?: json_string(key + 1);
}

static json_t *read_metadata(const char *path) {
    char names[METADATA_BYTES_MAX], value[METADATA_BYTES_MAX];
    json_t *metadata = json_object();
    ssize_t size = llistxattr(path, names, sizeof names), room = sizeof value;
    for (ssize_t place = 0; place < size; place += (ssize_t)strlen(names + place) + 1) {
        const char *key = after_prefix(names + place, METADATA_PREFIX);
        ssize_t length = key && room > 0 ? lgetxattr(path, names + place, value, room) : -1;
        if (length < 0)
            continue;
        json_object_set_new(metadata, key, json_repaired(value, length));
        room -= length;
    }
    return metadata;
}

/* Without doubled slashes, "." or a final slash. A ".." stays, since it may follow a link. */
static json_t *tidy(const char *path) {
    AUTO_FREE char *copy = copy_string(path);
    AUTO_BUFFER struct buffer text = {0};
    for (char *rest = copy, *segment; (segment = strsep(&rest, "/"));)
        if (*segment && !equal(segment, "."))
            buffer_printf(&text, "/%s", segment);
    return name_to_text(text.data ?: "/");
}

static json_int_t milliseconds_of(struct timespec time) {
    return (json_int_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

json_t *entry_describe(const char *path) {
    struct stat status;
    if (lstat(path, &status) < 0)
        return NULL;
    char target[PATH_MAX + 1] = "";
    ssize_t size = S_ISLNK(status.st_mode) ? readlink(path, target, PATH_MAX) : -1;
    AUTO_FREE char *real_path = size < 0 ? NULL : realpath(path, NULL);
    return json_pack("{s:o, s:i, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o, s:o*, s:o*, s:o}", "path",
                     tidy(path), "mode", status.st_mode, "size", (json_int_t)status.st_size,
                     "modified_ms", milliseconds_of(status.st_mtim), "accessed_ms",
                     milliseconds_of(status.st_atim), "changed_ms", milliseconds_of(status.st_ctim),
                     "uid", (json_int_t)status.st_uid, "gid", (json_int_t)status.st_gid, "owner",
                     name_of('u', status.st_uid), "group", name_of('g', status.st_gid), "target",
                     size < 0 ? NULL : name_to_text(target), "real_path",
                     real_path ? name_to_text(real_path) : NULL, "metadata", read_metadata(path));
}

int entry_set_metadata(int fd, json_t *metadata) {
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        AUTO_FREE char *name = format_string(METADATA_PREFIX "%s", key);
        if (fsetxattr(fd, name, json_string_value(value), json_string_length(value), 0) < 0)
            return -errno;
    }
    return 0;
}
