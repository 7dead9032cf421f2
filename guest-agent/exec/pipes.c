#include "guest-agent/exec/pipes.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/ttydefaults.h>

#include "lib/cleanup.h"
#include "lib/utf8.h"

/* A terminal does not say how much it holds, but it holds less than this. */
#define TERMINAL_BYTES_MAX (256 * KIB)

/* A pipe is its maker's, and gVisor cannot give one away. */
int pipe_open(int *ret_own, int own_end, const struct account *account) {
    int ends[2] = {-1, -1};
    int result = seteuid(account->uid) < 0 || pipe2(ends, O_CLOEXEC) < 0 ? -errno : 0;
    if (seteuid(0) < 0)
        abort();
    if (result < 0)
        return result;
    *ret_own = ends[own_end];
    fcntl(*ret_own, F_SETFL, O_NONBLOCK);
    return ends[!own_end];
}

static void take(struct output_pipe *pipe, bool is_last) {
    struct buffer *data = &pipe->unfinished;
    size_t whole = data->size - (is_last ? 0 : utf8_unfinished(data->data, data->size));
    if (pipe->history)
        history_add_output(pipe->history, pipe->kind, data->data, whole);
    else if (pipe->unclaimed)
        tail_add(pipe->unclaimed, pipe->kind, data->data, whole);
    buffer_consume(data, whole);
}

static ssize_t read_some(struct output_pipe *pipe) {
    ssize_t count =
        buffer_read(&pipe->unfinished, pipe->watch.fd, AGENT_DATA_MAX - pipe->unfinished.size);
    bool has_ended = count <= 0 && count != -EAGAIN;
    take(pipe, has_ended);
    if (has_ended)
        output_pipe_close(pipe);
    return count;
}

static void on_readable(struct watch *watch, uint32_t events) {
    read_some(CONTAINER_OF(watch, struct output_pipe, watch));
}

int output_pipe_open(struct output_pipe *pipe, const struct account *account) {
    pipe->watch.ready = on_readable;
    return pipe_open(&pipe->watch.fd, 0, account);
}

bool output_pipe_watch(struct output_pipe *pipe) {
    if (pipe->watch.fd >= 0)
        watch_set(&pipe->watch, pipe->history && history_is_congested(pipe->history) ? 0 : EPOLLIN);
    return pipe->watch.fd >= 0;
}

void output_pipe_drain(struct output_pipe *pipe) {
    int waiting = pipe->is_terminal && pipe->watch.fd >= 0 ? TERMINAL_BYTES_MAX : 0;
    if (!pipe->is_terminal && pipe->watch.fd >= 0)
        ioctl(pipe->watch.fd, FIONREAD, &waiting);
    for (ssize_t left = waiting, count = 1; left > 0 && count > 0; left -= count)
        count = read_some(pipe);
}

void output_pipe_detach(struct output_pipe *pipe) {
    output_pipe_drain(pipe);
    take(pipe, true);
    pipe->history = NULL;
}

void output_pipe_close(struct output_pipe *pipe) {
    watch_close(&pipe->watch);
    buffer_free(&pipe->unfinished);
}

/* The next turn of the loop does the writing. A terminal that nobody has open takes no more. */
static void on_writable(struct watch *watch, uint32_t events) {
    if (events & EPOLLHUP)
        input_pipe_close(CONTAINER_OF(watch, struct input_pipe, watch));
}

void input_pipe_use(struct input_pipe *pipe, int fd) {
    pipe->watch = (struct watch){.fd = fd, .ready = on_writable};
}

int input_pipe_open(struct input_pipe *pipe, const struct account *account) {
    input_pipe_use(pipe, -1);
    return pipe_open(&pipe->watch.fd, 1, account);
}

int pipes_use_terminal(struct input_pipe *input, struct output_pipe *output, int master) {
    output->watch = (struct watch){.fd = fcntl(master, F_DUPFD_CLOEXEC, 0), .ready = on_readable};
    if (output->watch.fd < 0)
        return -errno;
    output->is_terminal = input->is_terminal = true;
    input_pipe_use(input, fcntl(master, F_DUPFD_CLOEXEC, 0));
    return input->watch.fd < 0 ? -errno : 0;
}

/* On a terminal the end is a character; within a line, the first of them only ends that line. */
void input_pipe_advance(struct input_pipe *pipe) {
    if (pipe->watch.fd < 0)
        return;
    if (pipe->queued.size > 0)
        pipe->is_within_line = pipe->queued.data[pipe->queued.size - 1] != '\n';
    if (pipe->closing && pipe->is_terminal) {
        buffer_append(&pipe->queued, (char[]){CEOF, CEOF}, 1 + pipe->is_within_line);
        pipe->is_terminal = false;
    }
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
