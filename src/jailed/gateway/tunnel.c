#include "jailed/gateway/tunnel.h"

#include <fcntl.h>

#include "lib/cleanup.h"

#define PIPE_BYTES MIB
#define SPLICE_FLAGS (SPLICE_F_MOVE | SPLICE_F_NONBLOCK)

/* A side keeps a pipe only while it holds bytes, so most of the time this one serves all. */
static int spare_pipe[2] = {-1, -1};

static bool borrow_pipe(struct side *side) {
    if (spare_pipe[0] < 0 && pipe2(spare_pipe, O_NONBLOCK | O_CLOEXEC) == 0)
        fcntl(spare_pipe[0], F_SETPIPE_SZ, PIPE_BYTES);
    side->pipe[0] = take_fd(&spare_pipe[0]);
    side->pipe[1] = take_fd(&spare_pipe[1]);
    return side->pipe[0] >= 0;
}

static void return_pipe(struct side *side) {
    for (int end = 0; end < 2; end++) {
        if (spare_pipe[end] < 0 && side->piped == 0)
            spare_pipe[end] = take_fd(&side->pipe[end]);
        close_fd(&side->pipe[end]);
    }
    side->piped = 0;
}

static bool fill(struct connection *connection, enum direction direction, struct side *from,
                 struct side *to) {
    size_t room = MIN(connection_room(connection, direction), PIPE_BYTES);
    if (room == 0 || !borrow_pipe(to))
        return connection_reset(connection);
    ssize_t count = splice(from->watch.fd, NULL, to->pipe[1], NULL, room, SPLICE_FLAGS);
    bool must_wait = count < 0 && errno == EAGAIN;
    if (count > 0) {
        to->piped = count;
        meter_add(connection->meter, direction, count);
        return true;
    }
    return_pipe(to);
    from->has_ended = !must_wait;
    from->is_broken = !must_wait && count < 0;
    return !must_wait;
}

static bool drain(struct side *to) {
    ssize_t count = splice(to->pipe[0], NULL, to->watch.fd, NULL, to->piped, SPLICE_FLAGS);
    if (count < 0 && errno == EAGAIN)
        return false;
    to->is_deaf = count <= 0;
    to->piped -= MAX(count, 0);
    if (to->is_deaf || to->piped == 0)
        return_pipe(to);
    return true;
}

bool tunnel_flow(struct connection *connection, enum direction direction) {
    struct side *from = direction == OUTWARDS ? &connection->guest : &connection->upstream;
    struct side *to = direction == OUTWARDS ? &connection->upstream : &connection->guest;
    if (from->input.size > 0) {
        buffer_append(&to->output, from->input.data, from->input.size);
        buffer_free(&from->input);
    }
    if (to->output.size > 0)
        return side_write(to);
    if (to->piped > 0)
        return drain(to);
    /* What a deaf side had to say is still passed on, and then the other learns of it. */
    if (from->is_broken || (from->is_deaf && from->has_ended))
        return connection_reset(connection);
    if (from->has_ended && !to->is_shut) {
        meters_report(true);
        side_shut(to);
        return true;
    }
    if (from->has_ended || to->is_deaf || !fill(connection, direction, from, to))
        return false;
    if (to->piped > 0)
        drain(to);
    return true;
}

bool tunnel_run(struct connection *connection) {
    bool has_progressed = tunnel_flow(connection, INWARDS);
    has_progressed |= !connection->is_over && tunnel_flow(connection, OUTWARDS);
    return connection->guest.is_shut && connection->upstream.is_shut ? connection_finish(connection)
                                                                     : has_progressed;
}
