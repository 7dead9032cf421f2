#include "jailed/keeper/checkpoint.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "jailed/keeper/runsc.h"
#include "lib/allocate.h"
#include "lib/change_archive.h"
#include "lib/changes.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "mayfly/checkpoint_format.h"
#include "mayfly/gvisor_jail.h"
#include "mayfly/vmm_protocol.h"

#define BLOCK_BYTES (256 * KIB)
/* Where the changes to private volumes lie in the archive. None to the root does. */
#define VOLUMES_PLACE "proc"

static const char *const names[] = CHECKPOINT_NAMES;

static int open_volume(const char *prefix, unsigned index) {
    AUTO_FREE char *path = format_string("%s%u", prefix, index);
    return open(path, O_PATH);
}

/* Its process is about to exit, and frees nothing. */
int list_changes(bool with_volumes, int output, struct failure *failure) {
    static struct overlay overlays[1 + VMM_VOLUMES_MAX];
    size_t count = 0;
    overlays[count++] = (struct overlay){open(JAIL_IMAGE, O_PATH), open(JAIL_UPPER, O_PATH),
                                         open(JAIL_GUEST_ROOT, O_PATH)};
    for (unsigned i = 0; i < VMM_VOLUMES_MAX && with_volumes; i++) {
        int upper = open_volume(JAIL_VOLUME_UPPER_PREFIX, i);
        if (upper >= 0)
            overlays[count++] = (struct overlay){open_volume(JAIL_VOLUME_LOWER_PREFIX, i), upper,
                                                 open_volume(JAIL_VOLUME_PREFIX, i),
                                                 format_string(VOLUMES_PLACE "/%u", i)};
    }
    return changes_list(overlays, count, output, failure);
}

static bool show_private_volumes(void) {
    bool is_good = true, has_place = false;
    for (unsigned i = 0; i < VMM_VOLUMES_MAX && is_good; i++) {
        AUTO_CLOSE int upper = open_volume(JAIL_VOLUME_UPPER_PREFIX, i);
        AUTO_FREE char *source = format_string(JAIL_VOLUME_PREFIX "%u", i),
                       *target = format_string(JAIL_GUEST_ROOT "/" VOLUMES_PLACE "/%u", i);
        if (upper < 0)
            continue;
        has_place = has_place || (unshare(CLONE_NEWNS) == 0 &&
                                  mount("volumes", JAIL_GUEST_ROOT "/" VOLUMES_PLACE, "tmpfs", 0,
                                        "size=64k") == 0);
        is_good = has_place && mkdir(target, 0755) == 0 &&
                  mount(source, target, NULL, MS_BIND, NULL) == 0;
    }
    return is_good;
}

/* In a process of its own, from which none of the guest's links leads out. */
static int within_root(int (*work)(void *userdata, struct failure *failure), void *userdata,
                       struct failure *failure) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(failure, "cannot make a pipe");
    AUTO_CLOSE int outcome = ends[0];
    pid_t child = fork();
    if (child == 0) {
        failure->error = !show_private_volumes() || chroot(JAIL_GUEST_ROOT) < 0 || chdir("/") < 0
                             ? fail_errno(failure, "cannot enter the guest's root")
                             : work(userdata, failure);
        _exit(write_all(ends[1], failure, sizeof *failure) < 0);
    }
    close(ends[1]);
    if (read(outcome, failure, sizeof *failure) != sizeof *failure)
        fail(failure, -EIO, "the copying of its files was killed");
    waitpid(child, NULL, 0);
    return failure->error;
}

static int send_header(int socket, enum checkpoint_file file, size_t size) {
    return write_all(socket, &(struct checkpoint_piece){file, size},
                     sizeof(struct checkpoint_piece));
}

struct packing {
    int socket;
    FILE *list;
};

static la_ssize_t send_block(struct archive *tar, void *userdata, const void *data, size_t size) {
    int socket = ((struct packing *)userdata)->socket;
    return send_header(socket, CHECKPOINT_CHANGES, size) < 0 || write_all(socket, data, size) < 0
               ? -1
               : (la_ssize_t)size;
}

static int pack(void *userdata, struct failure *failure) {
    struct archive *tar = change_archive_new();
    archive_write_set_bytes_per_block(tar, BLOCK_BYTES);
    archive_write_set_bytes_in_last_block(tar, 1);
    archive_write_open(tar, userdata, NULL, send_block, NULL);
    return change_archive_pack(tar, ((struct packing *)userdata)->list, NULL, failure);
}

static int send_changes(int spool, int socket, struct failure *failure) {
    AUTO_FCLOSE FILE *list = fdopen(openat(spool, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), "r");
    if (!list)
        return fail_errno(failure, "cannot keep the list of changes");
    if (list_changes(true, fileno(list), failure) < 0)
        return failure->error;
    rewind(list);
    return within_root(pack, &(struct packing){socket, list}, failure);
}

static int send_file(int spool, enum checkpoint_file file, int socket, struct failure *failure) {
    struct stat status;
    AUTO_CLOSE int fd = openat(spool, names[file], O_RDONLY | O_CLOEXEC);
    if (fstat(fd, &status) < 0)
        return fail_errno(failure, "runsc has written no %s", names[file]);
    for (off_t offset = 0, end = 0; offset < status.st_size;) {
        bool begins_piece = offset == end;
        end = begins_piece ? MIN(offset + CHECKPOINT_PIECE_MAX, status.st_size) : end;
        if ((begins_piece && send_header(socket, file, end - offset) < 0) ||
            sendfile(socket, fd, &offset, end - offset) <= 0)
            return fail_errno(failure, "cannot send %s", names[file]);
    }
    return 0;
}

/* Direct writes, since dirty pages would count against the session's memory. */
static int save_while_paused(int spool, int socket, struct failure *failure) {
    AUTO_FREE char *path = format_string("--image-path=/proc/%d/fd/%d", getpid(), spool);
    const char *const words[] = {"checkpoint", "--leave-running",    "--direct",
                                 path,         "--compression=none", NULL};
    return runsc_run(words, failure) ?: send_changes(spool, socket, failure);
}

static int save(int spool, int socket, struct failure *failure) {
    /* One that the last core gave up may not have ended yet. */
    AUTO_CLOSE int turn = open(BUNDLE, O_RDONLY | O_CLOEXEC);
    flock(turn, LOCK_EX);
    if (runsc_run((const char *[]){"pause", NULL}, failure) < 0)
        return failure->error;
    int result = save_while_paused(spool, socket, failure);
    result = runsc_run((const char *[]){"resume", NULL}, failure) ?: result;
    for (enum checkpoint_file file = CHECKPOINT_KERNEL; file < CHECKPOINT_FILE_COUNT; file++)
        result = result ?: send_file(spool, file, socket, failure);
    return result;
}

void checkpoint_send(int spool, int socket) {
    struct failure failure;
    size_t size = save(spool, socket, &failure) < 0 ? strlen(failure.text) : 0;
    if (send_header(socket, CHECKPOINT_END, size) == 0)
        write_all(socket, failure.text, size);
}

static int unpack(void *fd, struct failure *failure) {
    struct archive *reader = archive_read_new();
    archive_read_support_format_tar(reader);
    return archive_read_open_fd(reader, *(int *)fd, BLOCK_BYTES) < ARCHIVE_WARN
               ? fail_archive(failure, reader, "the archive is damaged")
               : change_archive_unpack(reader, NULL, failure);
}

int checkpoint_restore_changes(struct failure *failure) {
    AUTO_FREE char *path = format_string(JAIL_CHECKPOINT "/%s", names[CHECKPOINT_CHANGES]);
    AUTO_CLOSE int changes = open(path, O_RDONLY | O_CLOEXEC);
    return changes < 0 ? fail_errno(failure, "cannot open the changes to its files")
                       : within_root(unpack, &changes, failure);
}
