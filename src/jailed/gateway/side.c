#include <sys/socket.h>

#include "jailed/gateway/connection.h"
#include "lib/egress/transfer.h"

#define READ_BYTES (64 * KIB)

static bool is_upstream(const struct side *side) {
    return side == &side->connection->upstream;
}

bool side_read(struct side *side) {
    size_t room = is_upstream(side) && !side->has_ended
                      ? MIN(connection_room(side->connection, INWARDS), READ_BYTES)
                      : READ_BYTES;
    if (side->has_ended || room == 0)
        return false;
    ssize_t count =
        socket_transfer(side->watch.fd, side->tls, buffer_reserve(&side->input, room), room, false);
    side->input.size += MAX(count, 0);
    if (count > 0 && is_upstream(side))
        meter_add(side->connection->meter, INWARDS, count);
    /* A quiet connection should cost little memory. */
    if (side->input.size == 0)
        buffer_free(&side->input);
    side->has_ended = count <= 0 && count != -EAGAIN;
    side->is_broken = side->has_ended && count < 0;
    return count != -EAGAIN;
}

/* OpenSSL wants a write that had to wait repeated in full, so the limit can be passed by a record.
 */
bool side_write(struct side *side) {
    if (side->output.size == 0)
        return false;
    size_t room = is_upstream(side) ? connection_room(side->connection, OUTWARDS) : SIZE_MAX;
    if (room == 0)
        return false;
    ssize_t count =
        side->is_deaf ? -EPIPE
                      : socket_transfer(side->watch.fd, side->tls, side->output.data,
                                        MIN(side->output.size, side->tls ? INT32_MAX : room), true);
    if (count == -EAGAIN)
        return false;
    if (count > 0 && is_upstream(side))
        meter_add(side->connection->meter, OUTWARDS, count);
    side->is_deaf = count <= 0;
    buffer_consume(&side->output, side->is_deaf ? side->output.size : (size_t)count);
    if (side->output.size == 0)
        buffer_free(&side->output);
    return true;
}

void side_shut(struct side *side) {
    if (side->is_shut)
        return;
    side->is_shut = true;
    if (side->tls && !side->is_broken && !side->is_deaf)
        SSL_shutdown(side->tls);
    shutdown(side->watch.fd, SHUT_WR);
}
