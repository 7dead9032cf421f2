#include "jailed/gateway/opening.h"

#include <sys/socket.h>

#include "jailed/gateway/exchange.h"
#include "jailed/gateway/secrets.h"
#include "jailed/gateway/tunnel.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/text.h"

/* For bytes that could still turn out to be HTTP, in a protocol where the guest may now be waiting.
 */
#define UNDECIDED_PATIENCE (50 * MILLISECOND)
/* For a refused guest to say what it speaks; the server may be the one that should begin. */
#define REFUSAL_PATIENCE (500 * MILLISECOND)

/* A fatal access_denied. */
static const char tls_alert[] = {21, 3, 3, 0, 2, 2, 49};

static char peeked[TLS_HELLO_BYTES_MAX];

static ssize_t peek(const struct connection *connection) {
    ssize_t size = recv(connection->guest.watch.fd, peeked, sizeof peeked, MSG_PEEK);
    return size < 0 ? -errno : size;
}

static bool say_no(struct connection *connection) {
    ssize_t size = peek(connection);
    struct sniffer sniffer = connection->sniffer;
    enum protocol protocol = sniff(&sniffer, peeked, MAX(size, 0));
    if (protocol == PROTOCOL_HTTP)
        http_append_refusal(&connection->guest.output, connection->refusal_status,
                            connection->refusal);
    else if (protocol == PROTOCOL_TLS)
        buffer_append(&connection->guest.output, tls_alert, sizeof tls_alert);
    else if (protocol == PROTOCOL_OTHER || (size <= 0 && size != -EAGAIN) ||
             connection_has_waited(connection, REFUSAL_PATIENCE))
        return connection_reset(connection);
    else
        return false;
    return connection_enter(connection, connection_take_leave);
}

bool opening_refuse(struct connection *connection, unsigned status, const char *why) {
    watch_close(&connection->upstream.watch);
    connection->refusal = copy_string(why);
    connection->refusal_status = status;
    return connection_enter(connection, say_no);
}

static bool inspect_hello(struct connection *connection, size_t size) {
    char name[HOST_CHARS_MAX + 2];
    int result = tls_hello_name(peeked, size, name);
    if (result == 0)
        return connection_has_waited(connection, LEAVE_PATIENCE) && connection_reset(connection);
    if (result < 0 || (*name && !equal(name, connection->host))) {
        connection_report(connection, result < 0 ? "malformed" : "name-mismatch");
        return opening_refuse(connection, 403, "");
    }
    return secrets_concern(connection->host, connection->port)
               ? exchange_begin(connection, true)
               : connection_enter(connection, tunnel_run);
}

/* They hold no name yet. If they turn out to begin a request or a hello after all, that can no
 * longer be checked, and the connection is reset. */
static bool pass_undecided(struct connection *connection, size_t size) {
    if (!connection->has_passed_some && !connection_has_waited(connection, UNDECIDED_PATIENCE))
        return false;
    connection->wake_at = 0;
    connection->has_passed_some = true;
    ssize_t taken = recv(connection->guest.watch.fd, peeked, size, 0);
    sniff(&connection->sniffer, peeked, MAX(taken, 0));
    buffer_append(&connection->upstream.output, peeked, MAX(taken, 0));
    return true;
}

static bool inspect_guest(struct connection *connection) {
    if (connection->upstream.output.size > 0)
        return side_write(&connection->upstream);
    ssize_t size = peek(connection);
    if (size == -EAGAIN)
        return false;
    struct sniffer sniffer = connection->sniffer;
    enum protocol protocol = sniff(&sniffer, peeked, MAX(size, 0));
    if (size < 0 ||
        (connection->has_passed_some && (protocol == PROTOCOL_TLS || protocol == PROTOCOL_HTTP))) {
        if (size > 0)
            connection_report(connection, "malformed");
        return connection_reset(connection);
    }
    if (protocol == PROTOCOL_TLS)
        return inspect_hello(connection, size);
    if (protocol == PROTOCOL_HTTP)
        return exchange_begin(connection, false);
    return size == 0 || protocol == PROTOCOL_OTHER ? connection_enter(connection, tunnel_run)
                                                   : pass_undecided(connection, size);
}

/* In some protocols the server speaks first. */
bool opening_inspect(struct connection *connection) {
    bool has_progressed = tunnel_flow(connection, INWARDS);
    return connection->is_over || inspect_guest(connection) || has_progressed;
}
