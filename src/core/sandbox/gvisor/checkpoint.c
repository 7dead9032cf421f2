#include "core/sandbox/gvisor/checkpoint.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "core/sandbox/control.h"
#include "core/sandbox/slots.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/disk_reserve.h"
#include "lib/io.h"
#include "lib/random.h"

/* For a tar's headers, and for what gVisor says of its own state. */
#define SLACK_BYTES (2 * GIB)

struct receipt {
    struct checkpoint *checkpoint;
    int stream;
    uint64_t room, deadline;
};

static void free_checkpoint(struct capture *capture) {
    AUTO_FREE struct checkpoint *checkpoint = (struct checkpoint *)capture;
    AUTO_FREE char *folder = format_string(CHECKPOINT_PREFIX "%lu", checkpoint->folder);
    remove_tree(folder);
    for (size_t i = 0; i < CHECKPOINT_FILE_COUNT; i++)
        close_fd(&checkpoint->files[i]);
}

struct checkpoint *checkpoint_new(const struct backend *backend) {
    struct checkpoint *checkpoint = NEW(struct checkpoint);
    checkpoint->capture = (struct capture){backend, 1, free_checkpoint};
    memset(checkpoint->files, -1, sizeof checkpoint->files);
    return checkpoint;
}

/* Returns a descriptor to fill it by. A jail reads them under its own uid. No other can pass
 * through the folder above. */
static int create_file(struct checkpoint *checkpoint, enum checkpoint_file file) {
    static const char *const names[] = CHECKPOINT_NAMES;
    if (!checkpoint->folder)
        random_bytes(&checkpoint->folder, sizeof checkpoint->folder);
    AUTO_FREE char *folder = format_string(CHECKPOINT_PREFIX "%lu", checkpoint->folder);
    AUTO_FREE char *path = format_string("%s/%s", folder, names[file]);
    if ((mkdir(folder, 0) < 0 && errno != EEXIST) || chmod(folder, 0755) < 0)
        return -errno;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    return fd < 0 || fchmod(fd, 0444) < 0 ||
                   (checkpoint->files[file] = open(path, O_RDONLY | O_CLOEXEC)) < 0
               ? -errno
               : take_fd(&fd);
}

static int read_exactly(int socket, void *data, size_t size, uint64_t deadline) {
    for (size_t done = 0; done < size;) {
        ssize_t count = recv(socket, (char *)data + done, size - done, 0);
        if (monotonic_now() > deadline || count == 0 || (count < 0 && errno != EAGAIN))
            return -ETIMEDOUT;
        done += MAX(count, 0);
    }
    return 0;
}

int checkpoint_receive(struct checkpoint *checkpoint, int socket, uint64_t room, uint64_t deadline,
                       struct failure *failure) {
    AUTO_FREE char *data = allocate(CHECKPOINT_PIECE_MAX);
    AUTO_CLOSE int file = -1;
    for (uint32_t begun = 0;;) {
        struct checkpoint_piece piece;
        if (read_exactly(socket, &piece, sizeof piece, deadline) < 0 ||
            piece.size > CHECKPOINT_PIECE_MAX ||
            read_exactly(socket, data, piece.size, deadline) < 0)
            return fail(failure, -ETIMEDOUT, "the sandbox stopped in the middle of its checkpoint");
        if (piece.file == CHECKPOINT_END && piece.size > 0)
            return fail(failure, -EBUSY, "gVisor cannot save the session: %.*s",
                        (int)MIN(piece.size, 400), data);
        if (piece.file == CHECKPOINT_END && begun == CHECKPOINT_FILE_COUNT)
            return 0;
        if (piece.file == begun && begun < CHECKPOINT_FILE_COUNT) {
            close_fd(&file);
            file = create_file(checkpoint, begun++);
        }
        if (piece.file + 1 != begun || begun == 0 || piece.size == 0)
            return fail(failure, -EPROTO, "the sandbox broke the protocol");
        if (piece.size > room)
            return fail(failure, -EFBIG, "the checkpoint is far larger than the session");
        room -= piece.size;
        int result = MIN(file, 0) ?: disk_check_room(file) ?: write_all(file, data, piece.size);
        if (result < 0)
            return fail_because(failure, result, "cannot write the session's checkpoint");
    }
}

static int receive(void *userdata, struct failure *failure) {
    const struct receipt *receipt = userdata;
    return checkpoint_receive(receipt->checkpoint, receipt->stream, receipt->room,
                              receipt->deadline, failure);
}

int jail_freeze(const struct sandbox *sandbox, bool is_frozen, struct failure *failure) {
    const struct launcher_request request = {is_frozen ? LAUNCHER_FREEZE : LAUNCHER_THAW,
                                             sandbox->slot};
    return launcher_ask_and_wait(&request, -1, NULL, "cannot use the cgroup freezer", failure);
}

WAITS static int copy_from_keeper(struct checkpoint *checkpoint, struct sandbox *sandbox,
                                  struct failure *failure) {
    uint64_t bytes = sandbox->memory_bytes + sandbox->disk_bytes,
             room = bytes + bytes / 4 + SLACK_BYTES;
    uint64_t deadline = monotonic_now() + capture_patience(bytes);
    AUTO_CLOSE int spool = -1, ours = -1, theirs = capture_open_stream(&ours);
    if (theirs < 0 || sandbox->is_dead)
        return fail_because(failure, theirs < 0 ? theirs : -ESHUTDOWN, "cannot begin a checkpoint");
    const struct launcher_request request = {LAUNCHER_MAKE_SPOOL, sandbox->slot,
                                             .file_bytes = room};
    if (launcher_ask_and_wait(&request, -1, &spool, "cannot make room for a checkpoint", failure) <
            0 ||
        jail_freeze(sandbox, false, failure) < 0 ||
        control_ask(sandbox, (struct vmm_request){.operation = VMM_CAPTURE},
                    &(struct message_fds){{spool, theirs}, VMM_FD_CAPTURE_COUNT}, failure) < 0)
        return failure->error;
    close_fd(&spool);
    close_fd(&theirs);
    return task_offload(submit_lone_job, receive,
                        &(struct receipt){checkpoint, ours, room, deadline}, failure);
}

/* A paused jail is frozen, with its keeper. It is thawed for as long as the checkpoint takes, while
 * the agent keeps the guest's own processes frozen. */
int checkpoint_take(struct checkpoint *checkpoint, struct sandbox *sandbox,
                    struct failure *failure) {
    checkpoint->runsc_release = sandbox->gvisor.runsc_release;
    int result = copy_from_keeper(checkpoint, sandbox, failure);
    if (!task_is_cancelled())
        jail_freeze(sandbox, true, IGNORED);
    return task_check(failure) ?: result;
}

int checkpoint_save(const struct capture *capture, const struct save_order *order,
                    struct failure *failure) {
    const struct checkpoint *checkpoint = (const struct checkpoint *)capture;
    struct message_fds files = {.count = CHECKPOINT_FILE_COUNT};
    memcpy(files.fds, checkpoint->files, sizeof checkpoint->files);
    json_object_set_new(order->header, CHECKPOINT_KEY,
                        json_pack("{s:i, s:I}", "version", CHECKPOINT_FORMAT_VERSION, "runsc",
                                  (json_int_t)checkpoint->runsc_release));
    return storage_save(order, PART_CHECKPOINT, PART_COUNT - 1, NULL, &files, failure);
}

int checkpoint_fetch(struct checkpoint *checkpoint, struct stored *stored,
                     struct failure *failure) {
    const json_t *about = json_object_get(stored->header, CHECKPOINT_KEY);
    checkpoint->runsc_release = json_get_integer(about, "runsc");
    if (json_get_integer(about, "version") != CHECKPOINT_FORMAT_VERSION ||
        !checkpoint->runsc_release)
        return fail(failure, -ENOEXEC, "its checkpoint is of a later release");
    for (enum checkpoint_file file = 0; file < CHECKPOINT_FILE_COUNT; file++) {
        AUTO_CLOSE int fd = create_file(checkpoint, file);
        if (stored_fetch_stream(stored, PART_CHECKPOINT + file, fd, failure) < 0)
            return failure->error;
    }
    return 0;
}
