#include "core/sandbox/workspace.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "core/sandbox/agent_call.h"
#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "lib/cleanup.h"
#include "lib/disk_reserve.h"
#include "lib/io.h"
#include "lib/wait.h"

/* However busy the agent seems, a transfer has this long, and a second for each of these. */
#define PATIENCE (30 * MINUTE)
#define SLOWEST_BYTES_PER_S (64 * KIB)

/* Bytes go from `source` to the agent, and from the agent to `sink`. Either may be -1. */
struct transfer {
    int source, sink, agent;
    uint64_t room, moved, patience;
    struct buffer input, output;
    unsigned replies_due; /* at the last of which an upload is done */
    bool has_sent_all, is_done, has_software;
    struct failure failure;
};

static int take_frame(struct transfer *transfer, const struct frame *frame) {
    struct failure *failure = &transfer->failure;
    AUTO_JSON json_t *told =
        frame->kind == FRAME_REFUSAL || frame->kind == FRAME_REPLY ? frame_json(frame) : NULL;
    if (frame->kind == FRAME_REFUSAL)
        return fail(failure, json_get_integer(told, "errno") == ENOSPC ? -ENOSPC : -EBUSY,
                    "in the guest: %s", json_get_string(told, "detail") ?: "");
    transfer->has_software = json_get_bool(told, "has_software");
    transfer->is_done = transfer->sink < 0
                            ? frame->kind == FRAME_REPLY && --transfer->replies_due == 0
                            : frame->kind == FRAME_END;
    if (frame->kind != FRAME_DATA)
        return 0;
    if ((transfer->moved += frame->size) > transfer->room)
        return fail(failure, -EFBIG, "the session's files are far larger than its disk");
    int result =
        disk_check_room(transfer->sink) ?: write_all(transfer->sink, frame->data, frame->size);
    return result < 0 ? fail_because(failure, result, "cannot write the session's files") : 0;
}

static int listen_to_agent(struct transfer *transfer) {
    ssize_t count = buffer_read(&transfer->input, transfer->agent, 4 * AGENT_DATA_MAX);
    if (count <= 0 && count != -EAGAIN)
        return fail(&transfer->failure, -ETIMEDOUT, "the guest hung up before it had answered");
    struct frame frame;
    for (int result;
         !transfer->is_done && (result = frame_take(&transfer->input, AGENT_REPORT_MAX, &frame));)
        if (result < 0 ? fail(&transfer->failure, -EPROTO, "the guest's agent broke the protocol")
                       : take_frame(transfer, &frame))
            return transfer->failure.error;
    return 0;
}

static int read_source(struct transfer *transfer) {
    char piece[AGENT_DATA_MAX];
    ssize_t count = transfer->source < 0 ? 0 : read(transfer->source, piece, sizeof piece);
    if (count < 0)
        return fail_errno(&transfer->failure, "cannot read the session's files");
    transfer->has_sent_all = count == 0;
    transfer->moved += transfer->sink < 0 ? count : 0;
    frame_append(&transfer->output,
                 &(struct frame){count ? FRAME_DATA : FRAME_END, .data = piece, .size = count});
    return 0;
}

static int converse(void *userdata, struct failure *failure) {
    struct transfer *transfer = userdata;
    uint64_t began = monotonic_now();
    while (!transfer->is_done && !transfer->failure.error) {
        bool wants_more = transfer->output.size == 0 && !transfer->has_sent_all;
        if (wants_more && transfer->source < 0) {
            read_source(transfer);
            continue;
        }
        struct pollfd waits[] = {
            {transfer->agent, POLLIN | (transfer->output.size > 0 ? POLLOUT : 0)},
            {wants_more ? transfer->source : -1, POLLIN}};
        if (poll(waits, ARRAY_SIZE(waits), (int)(transfer->patience / MILLISECOND)) == 0 ||
            monotonic_now() - began > PATIENCE + transfer->moved / SLOWEST_BYTES_PER_S * SECOND)
            fail(&transfer->failure, -ETIMEDOUT, "the guest has stopped answering");
        else if (waits[0].revents & ~POLLOUT)
            listen_to_agent(transfer);
        else if (waits[1].revents)
            read_source(transfer);
        /* If it has hung up, its reason may still be there to read. */
        buffer_write(&transfer->output, transfer->agent);
    }
    *failure = transfer->failure;
    return failure->error;
}

WAITS static int carry_out(struct transfer *transfer, const struct sandbox *sandbox,
                           json_t *operation, struct failure *failure) {
    AUTO_JSON json_t *request = operation;
    AUTO_CLOSE int agent = transfer->agent = folder_connect(sandbox->id, AGENT_SOCKET, SOCK_STREAM);
    if (agent < 0)
        return fail(failure, -ETIMEDOUT, "the guest takes no connection");
    buffer_printf(&transfer->output, "%s", sandbox->backend->greeting);
    frame_append_json(&transfer->output, FRAME_REQUEST, request);
    transfer->patience = isolation_settings()->answer_timeout_s * SECOND;
    int result = task_offload(submit_lone_job, converse, transfer, failure);
    buffer_free(&transfer->input);
    buffer_free(&transfer->output);
    return result;
}

/* Returns a pipe, on which the keeper lists them. */
WAITS static int list_changes(struct sandbox *sandbox, struct failure *failure) {
    AUTO_FDS struct message_fds ends = {{-1, -1}, 2};
    if (pipe2(ends.fds, O_CLOEXEC) < 0)
        return fail_errno(failure, "cannot make a pipe");
    return control_ask(sandbox, (struct vmm_request){.operation = VMM_LIST_CHANGES},
                       &(struct message_fds){{ends.fds[1]}, 1}, failure)
               ?: take_fd(&ends.fds[0]);
}

int workspace_pack(struct sandbox *sandbox, int archive, uint64_t room, struct failure *failure) {
    AUTO_CLOSE int list = -1;
    if (sandbox->backend->has_mounted_disk && (list = list_changes(sandbox, failure)) < 0)
        return failure->error;
    return carry_out(&(struct transfer){list, archive, .room = room}, sandbox,
                     json_pack("{s:s}", "op", "pack"), failure);
}

/* Interpreters that were started ahead would not see software that it has brought. */
int workspace_unpack(struct sandbox *sandbox, int archive, struct failure *failure) {
    struct transfer transfer = {archive, -1, .replies_due = 1};
    lseek(archive, 0, SEEK_SET);
    int result = carry_out(&transfer, sandbox, json_pack("{s:s}", "op", "unpack"), failure);
    return result < 0 || !transfer.has_software
               ? result
               : agent_ask_and_wait(sandbox, json_pack("{s:s}", "op", "end_context"), 0, NULL,
                                    failure);
}

int sandbox_download(struct sandbox *sandbox, const char *path, int file, uint64_t room,
                     struct failure *failure) {
    return carry_out(&(struct transfer){-1, file, .room = room, .has_sent_all = true}, sandbox,
                     json_pack("{s:s, s:s, s:b}", "op", "read", "path", path, "tar", true),
                     failure);
}

int sandbox_upload(struct sandbox *sandbox, const char *path, int file, struct failure *failure) {
    lseek(file, 0, SEEK_SET);
    return carry_out(&(struct transfer){file, -1, .replies_due = 2}, sandbox,
                     json_pack("{s:s, s:s}", "op", "write", "path", path), failure);
}
