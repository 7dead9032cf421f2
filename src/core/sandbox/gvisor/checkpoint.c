/* A paused jail is frozen, with its keeper. It is thawed for as long as the checkpoint takes, while
 * the agent keeps the guest's own processes still. The steps follow each other downward. */
#include "core/sandbox/gvisor/checkpoint.h"

#include <sys/socket.h>

#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/slots.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/workers.h"

/* For a tar's headers, and for what gVisor says of its own state. */
#define SLACK_BYTES (2 * GIB)

struct taking {
    struct job job;
    struct sandbox *sandbox; /* NULL once it is abandoned */
    struct capture *capture;
    uint64_t room, deadline;
    int spool, stream;
    struct failure failure;
    capture_callback *callback;
    void *userdata;
};

static int read_exactly(int socket, void *data, size_t size, uint64_t deadline) {
    for (size_t done = 0; done < size;) {
        ssize_t count = recv(socket, (char *)data + done, size - done, 0);
        if (monotonic_now() > deadline || count == 0 || (count < 0 && errno != EAGAIN))
            return -ETIMEDOUT;
        done += MAX(count, 0);
    }
    return 0;
}

int checkpoint_receive(struct capture *capture, int socket, uint64_t room, uint64_t deadline,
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
            file = capture_create_file(capture, begun++);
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

static void finish(void *userdata, int error, int unused) {
    AUTO_FREE struct taking *taking = userdata;
    bool failed = taking->failure.error != 0;
    if (taking->sandbox)
        taking->sandbox->alias = NULL;
    if (failed)
        capture_unref(taking->capture);
    taking->callback(taking->userdata, failed ? NULL : taking->capture,
                     failed ? &taking->failure : NULL);
}

static void ask_launcher(struct taking *taking, enum launcher_operation operation,
                         launcher_callback *callback) {
    const struct launcher_request request = {operation, taking->sandbox->slot,
                                             .file_bytes = taking->room};
    launcher_ask(&request, -1, callback, taking);
}

static void freeze_again(struct job *job) {
    struct taking *taking = CONTAINER_OF(job, struct taking, job);
    close_fd(&taking->spool);
    close_fd(&taking->stream);
    if (taking->sandbox)
        ask_launcher(taking, LAUNCHER_FREEZE, finish);
    else
        finish(taking, 0, -1);
}

/* Returns false, having given up, after a failure or the sandbox's end. */
static bool goes_on(struct taking *taking, int error, const char *step) {
    if (error < 0 || !taking->sandbox) {
        fail_because(&taking->failure, error < 0 ? error : -ESHUTDOWN, "cannot %s", step);
        freeze_again(&taking->job);
        return false;
    }
    return true;
}

static void receive(struct job *job) {
    struct taking *taking = CONTAINER_OF(job, struct taking, job);
    checkpoint_receive(taking->capture, taking->stream, taking->room, taking->deadline,
                       &taking->failure);
}

static void on_begun(void *userdata, const struct failure *failure) {
    struct taking *taking = userdata;
    if (goes_on(taking, failure ? failure->error : 0, "begin a checkpoint"))
        submit_lone_job(&taking->job, receive, freeze_again);
}

static void on_thawed(void *userdata, int error, int unused) {
    struct taking *taking = userdata;
    AUTO_CLOSE int stream = capture_open_stream(&taking->stream);
    if (!goes_on(taking, error ?: MIN(stream, 0), "begin a checkpoint"))
        return;
    AUTO_CLOSE int spool = take_fd(&taking->spool);
    control_ask(taking->sandbox, &(struct vmm_request){VMM_PROTOCOL_VERSION, VMM_CAPTURE},
                &(struct message_fds){{spool, stream}, VMM_FD_CAPTURE_COUNT}, on_begun, taking);
}

static void on_spool(void *userdata, int error, int spool) {
    struct taking *taking = userdata;
    taking->spool = spool;
    if (goes_on(taking, error, "make room for a checkpoint"))
        ask_launcher(taking, LAUNCHER_THAW, on_thawed);
}

void checkpoint_take(struct sandbox *sandbox, const struct layer_shape *shape, bool is_whole,
                     capture_callback *callback, void *userdata) {
    struct taking *taking = NEW(struct taking);
    uint64_t bytes = shape->memory_bytes + shape->disk_bytes;
    *taking = (struct taking){.sandbox = sandbox,
                              .capture = capture_new(),
                              .room = bytes + bytes / 4 + SLACK_BYTES,
                              .deadline = monotonic_now() + capture_patience(bytes),
                              .spool = -1,
                              .stream = -1,
                              .callback = callback,
                              .userdata = userdata};
    taking->capture->runsc_release = sandbox->gvisor.runsc_release;
    sandbox->alias = &taking->sandbox;
    if (goes_on(taking, sandbox->is_dead ? -ESHUTDOWN : 0, "begin a checkpoint"))
        ask_launcher(taking, LAUNCHER_MAKE_SPOOL, on_spool);
}
