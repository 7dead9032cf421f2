#include "jailed/gateway/connection.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "jailed/gateway/core.h"
#include "lib/clock.h"

bool connection_enter(struct connection *connection, connection_stage *stage) {
    connection->stage = stage;
    connection->wake_at = 0;
    return connection->has_more = true;
}

bool connection_finish(struct connection *connection) {
    return connection->is_over = true;
}

bool connection_reset(struct connection *connection) {
    const struct linger none = {true, 0};
    setsockopt(connection->guest.watch.fd, SOL_SOCKET, SO_LINGER, &none, sizeof none);
    setsockopt(connection->upstream.watch.fd, SOL_SOCKET, SO_LINGER, &none, sizeof none);
    return connection_finish(connection);
}

bool connection_has_waited(struct connection *connection, uint64_t patience) {
    connection->wake_at = connection->wake_at ?: monotonic_now() + patience;
    return monotonic_now() >= connection->wake_at;
}

void connection_report(const struct connection *connection, const char *reason) {
    core_tell(json_pack("{s:s, s:s, s:i, s:s}", "op", "refused", "host", connection->host, "port",
                        connection->port, "reason", reason));
}

size_t connection_room(struct connection *connection, enum direction direction) {
    const struct side *source = direction == OUTWARDS ? &connection->guest : &connection->upstream;
    uint64_t room = meter_room(direction);
    if (room == 0 && !connection->is_over &&
        ((direction == OUTWARDS && connection->upstream.output.size > 0) ||
         recv(source->watch.fd, &(char){0}, 1, MSG_PEEK) > 0)) {
        connection_report(connection, direction == OUTWARDS ? "egress-limit" : "download-limit");
        connection_reset(connection);
    }
    /* With nothing waiting, a read can still find the end. */
    return connection->is_over ? 0 : MAX(room, 1);
}

/* Closing with input unread would reset the connection, and lose what was sent. */
bool connection_take_leave(struct connection *connection) {
    struct side *guest = &connection->guest;
    watch_close(&connection->upstream.watch);
    if (guest->output.size > 0)
        return side_write(guest);
    meters_report(true);
    side_shut(guest);
    buffer_free(&guest->input);
    return guest->has_ended || connection_has_waited(connection, LEAVE_PATIENCE)
               ? connection_finish(connection)
               : side_read(guest);
}
