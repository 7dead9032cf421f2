#include "root/launcher/artifacts.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"
#include "mayfly/importer_protocol.h"
#include "root/launcher/user_jail.h"

#define FOLDER (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static char *path;
static int artifacts = -1;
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
    path = format_string("%s/" ARTIFACTS_DIR, settings->state_dir);
    mkdir(path, 0755);
    artifacts = open(path, FOLDER);
    if (artifacts < 0 || fstat(artifacts, &identity) < 0 || (errno = EPERM, identity.st_uid != 0))
        return log_errno("%s must be a folder of root's", path);
    return note_host_mounts() < 0 ? log_errno("cannot open the host's mounts") : 0;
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

int artifact_make(uint64_t id) {
    return mkdirat(artifacts, name_of(id, "").text, 0711) < 0 ? -errno : 0;
}

int artifact_open(uint64_t id) {
    return open_within(name_of(id, ""), FOLDER);
}

/* An importer has written it, so a link in it must not lead anywhere. */
int artifact_clone_root(uint64_t id) {
    AUTO_CLOSE int artifact = artifact_open(id), root = openat(artifact, "root", FOLDER);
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
        /* A backup holds it off: see mayfly/state_folder.h. */
        flock(open(".", O_RDONLY | O_CLOEXEC), LOCK_SH);
        unlinkat(is_confined ? AT_FDCWD : -1, name_of(id, CHANGES_SUFFIX).text, 0);
        _exit(is_confined && remove_tree(name_of(id, "").text) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return child < 0 ? -errno : 0;
}
