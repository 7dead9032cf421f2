#include "core/sandbox/workspace.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "core/sandbox/agent_call.h"
#include "core/sandbox/backend.h"
#include "core/sandbox/folder.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/frame.h"
#include "lib/io.h"
#include "lib/workers.h"

/* However busy the agent seems, a transfer has this long, and a second for each of these. */
#define PATIENCE (30 * MINUTE)
#define SLOWEST_BYTES_PER_S (64 * KIB)

/* Bytes go from `source` to the agent, and from the agent to `sink`. Either may be -1. */
struct transfer {
    struct job job;
    struct sandbox *sandbox; /* for an unpacking */
    int agent, source, sink, list;
    uint64_t room, moved, patience;
    struct buffer input, output;
    bool has_sent_all, is_done, has_software;
    struct failure failure;
    control_callback *callback;
    void *userdata;
};

static int take_frame(struct transfer *transfer, const struct frame *frame) {
    struct failure *failure = &transfer->failure;
    AUTO_JSON json_t *told =
        frame->kind == FRAME_REFUSAL || frame->kind == FRAME_REPLY ? frame_json(frame) : NULL;
    if (frame->kind == FRAME_REFUSAL)
        return fail(failure, json_get_integer(told, "errno") == ENOSPC ? -ENOSPC : -EBUSY,
                    "in the guest: %s", json_get_string(told, "detail") ?: "");
    transfer->has_software = json_get_bool(told, "has_software");
    transfer->is_done = frame->kind == (transfer->sink < 0 ? FRAME_REPLY : FRAME_END);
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

static void converse(struct job *job) {
    struct transfer *transfer = CONTAINER_OF(job, struct transfer, job);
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
}

static void finish(void *userdata, json_t *reply, const struct failure *failure) {
    AUTO_FREE struct transfer *transfer = userdata;
    close_fd(&transfer->agent);
    close_fd(&transfer->list);
    buffer_free(&transfer->input);
    buffer_free(&transfer->output);
    transfer->callback(transfer->userdata, failure);
}

static void on_conversed(struct job *job) {
    struct transfer *transfer = CONTAINER_OF(job, struct transfer, job);
    if (transfer->sandbox && transfer->has_software)
        agent_ask(transfer->sandbox, json_pack("{s:s}", "op", "end_context"), 0, finish, transfer);
    else
        finish(transfer, NULL, transfer->failure.error ? &transfer->failure : NULL);
}

static struct transfer *new_transfer(const struct sandbox *sandbox, const char *operation,
                                     control_callback *callback, void *userdata) {
    struct transfer *transfer = NEW(struct transfer);
    *transfer = (struct transfer){.agent = folder_connect(sandbox->id, AGENT_SOCKET, SOCK_STREAM),
                                  .source = -1,
                                  .sink = -1,
                                  .list = -1,
                                  .patience = isolation_settings()->answer_timeout_s * SECOND,
                                  .callback = callback,
                                  .userdata = userdata};
    if (transfer->agent < 0)
        fail(&transfer->failure, -ETIMEDOUT, "the guest takes no connection");
    AUTO_JSON json_t *request = json_pack("{s:s}", "op", operation);
    buffer_printf(&transfer->output, "%s", sandbox->backend->greeting);
    frame_append_json(&transfer->output, FRAME_REQUEST, request);
    return transfer;
}

static void begin(void *userdata, const struct failure *failure) {
    struct transfer *transfer = userdata;
    if (failure)
        transfer->failure = *failure;
    submit_lone_job(&transfer->job, converse, on_conversed);
}

void workspace_pack(struct sandbox *sandbox, int archive, uint64_t room, control_callback *callback,
                    void *userdata) {
    struct transfer *transfer = new_transfer(sandbox, "pack", callback, userdata);
    transfer->sink = archive;
    transfer->room = room;
    int ends[2];
    if (sandbox->backend->has_mounted_disk && pipe2(ends, O_CLOEXEC) < 0)
        fail_errno(&transfer->failure, "cannot make a pipe");
    if (!sandbox->backend->has_mounted_disk || transfer->failure.error) {
        begin(transfer, NULL);
        return;
    }
    transfer->source = transfer->list = ends[0];
    control_ask(sandbox, &(struct vmm_request){VMM_PROTOCOL_VERSION, VMM_LIST_CHANGES},
                &(struct message_fds){{ends[1]}, 1}, begin, transfer);
    close(ends[1]);
}

void workspace_unpack(struct sandbox *sandbox, int archive, control_callback *callback,
                      void *userdata) {
    struct transfer *transfer = new_transfer(sandbox, "unpack", callback, userdata);
    transfer->sandbox = sandbox;
    transfer->source = archive;
    lseek(archive, 0, SEEK_SET);
    begin(transfer, NULL);
}
