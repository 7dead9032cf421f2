#include <sys/socket.h>

#include "jailed/gateway/connection.h"

#define READ_BYTES (64 * KIB)

/* Only what passes the upstream side is metered. */
static bool move(struct side *side, ssize_t (*transfer)(struct side *, size_t), size_t most,
                 enum direction direction) {
    struct connection *connection = side->owner;
    bool is_metered = side == &connection->upstream;
    ssize_t count =
        transfer(side, is_metered ? MIN(connection_room(connection, direction), most) : most);
    if (count > 0 && is_metered)
        meter_add(connection->meter, direction, count);
    return count != -EAGAIN;
}

bool side_read(struct side *side) {
    return !side->has_ended && move(side, side_receive, READ_BYTES, INWARDS);
}

bool side_write(struct side *side) {
    return side->output.size > 0 && move(side, side_send, SIZE_MAX, OUTWARDS);
}

void side_shut(struct side *side) {
    if (side->is_shut)
        return;
    side->is_shut = true;
    if (side->tls && !side->is_broken && !side->is_deaf)
        SSL_shutdown(side->tls);
    shutdown(side->watch.fd, SHUT_WR);
}
