#include "guest-agent/exec/pipes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/utf8.h"

#define EVENT_LINE_MAX (AGENT_REPLY_MAX / 2)

/* Returns the end that is not `own_end`. A pipe is its maker's, and gVisor cannot give one away. */
static int open_pipe(struct watch *watch, int own_end, const struct account *account) {
    int ends[2] = {-1, -1};
    int result = seteuid(account->uid) < 0 || pipe2(ends, O_CLOEXEC) < 0 ? -errno : 0;
    if (seteuid(0) < 0)
        abort();
    if (result < 0)
        return result;
    watch->fd = ends[own_end];
    fcntl(watch->fd, F_SETFL, O_NONBLOCK);
    return ends[!own_end];
}

static void take_output(struct output_pipe *pipe, bool is_last) {
    struct buffer *data = &pipe->unfinished;
    size_t whole = data->size - (is_last ? 0 : utf8_unfinished(data->data, data->size));
    history_add_output(pipe->history, pipe->kind, data->data, whole);
    buffer_consume(data, whole);
}

/* Each line is {"result": {...}} or {"error": {...}}. The cell can write here too, so all else is
 * dropped. */
static void take_events(struct output_pipe *pipe) {
    struct buffer *data = &pipe->unfinished;
    for (const char *end; data->size > 0 && (end = memchr(data->data, '\n', data->size));) {
        size_t size = end - data->data + 1;
        AUTO_JSON json_t *line = frame_json(&(struct frame){.data = data->data, .size = size});
        buffer_consume(data, size);

        const json_t *result = json_object_get(line, "result");
        const json_t *event = result ?: json_object_get(line, "error");
        /* Results leave room for an error, and both leave room for the exit. */
        size_t budget = AGENT_RESULTS_MAX / 4 * (result ? 2 : 3);
        if (!json_is_object(event))
            continue;
        if (pipe->events_size + size > budget) {
            pipe->history->truncated = true;
            continue;
        }
        pipe->events_size += size + AGENT_EVENT_COST;
        history_add_json(pipe->history, result ? FRAME_RESULT : FRAME_ERROR, event);
    }
    if (data->size > EVENT_LINE_MAX) {
        pipe->history->truncated = true;
        buffer_consume(data, data->size);
    }
}

static void take(struct output_pipe *pipe, bool is_last) {
    if (!pipe->history)
        buffer_consume(&pipe->unfinished, pipe->unfinished.size);
    else if (pipe->kind == FRAME_RESULT)
        take_events(pipe);
    else
        take_output(pipe, is_last);
}

static ssize_t read_some(struct output_pipe *pipe) {
    size_t room = AGENT_DATA_MAX - (pipe->kind == FRAME_RESULT ? 0 : pipe->unfinished.size);
    ssize_t count = buffer_read(&pipe->unfinished, pipe->watch.fd, room);
    take(pipe, count == 0);
    if (count <= 0 && count != -EAGAIN)
        output_pipe_close(pipe);
    return count;
}

static void on_readable(struct watch *watch, uint32_t events) {
    read_some(CONTAINER_OF(watch, struct output_pipe, watch));
}

int output_pipe_open(struct output_pipe *pipe, const struct account *account) {
    pipe->watch.ready = on_readable;
    return open_pipe(&pipe->watch, 0, account);
}

void output_pipe_drain(struct output_pipe *pipe) {
    int waiting = 0;
    if (pipe->watch.fd >= 0)
        ioctl(pipe->watch.fd, FIONREAD, &waiting);
    for (ssize_t left = waiting, count = 1; left > 0 && count > 0; left -= count)
        count = read_some(pipe);
    take(pipe, true);
    pipe->history = NULL;
}

void output_pipe_close(struct output_pipe *pipe) {
    watch_close(&pipe->watch);
    buffer_free(&pipe->unfinished);
}

/* The next turn of the loop does the writing. */
static void on_writable(struct watch *watch, uint32_t events) {
}

int input_pipe_open(struct input_pipe *pipe, const struct account *account) {
    pipe->watch.ready = on_writable;
    return open_pipe(&pipe->watch, 1, account);
}

void input_pipe_advance(struct input_pipe *pipe) {
    if (pipe->watch.fd < 0)
        return;
    if (buffer_write(&pipe->queued, pipe->watch.fd) < 0 ||
        (pipe->closing && pipe->queued.size == 0))
        input_pipe_close(pipe);
    else
        watch_set(&pipe->watch, pipe->queued.size > 0 ? EPOLLOUT : 0);
}

void input_pipe_close(struct input_pipe *pipe) {
    watch_close(&pipe->watch);
    buffer_free(&pipe->queued);
    pipe->closing = true;
}
