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
#define LEAVE_PATIENCE (5 * SECOND)

/* A fatal access_denied. */
static const char tls_alert[] = {21, 3, 3, 0, 2, 2, 49};

static char peeked[TLS_HELLO_BYTES_MAX];

static ssize_t peek(const struct passage *passage) {
    ssize_t size = recv(passage->guest.watch.fd, peeked, sizeof peeked, MSG_PEEK);
    return size < 0 ? -errno : size;
}

/* Closing with input unread would reset the connection, and lose what was sent. */
bool opening_take_leave(struct passage *passage) {
    struct side *guest = &passage->guest;
    watch_close(&passage->upstream.watch);
    if (guest->output.size > 0)
        return side_write(guest);
    meters_report(true);
    side_shut(guest);
    buffer_free(&guest->input);
    return guest->has_ended || passage_has_waited(passage, LEAVE_PATIENCE) ? passage_finish(passage)
                                                                           : side_read(guest);
}

static bool say_no(struct passage *passage) {
    ssize_t size = peek(passage);
    struct sniffer sniffer = passage->sniffer;
    enum protocol protocol = sniff(&sniffer, peeked, MAX(size, 0));
    if (protocol == PROTOCOL_HTTP)
        http_append_refusal(&passage->guest.output, passage->refusal_status, passage->refusal);
    else if (protocol == PROTOCOL_TLS)
        buffer_append(&passage->guest.output, tls_alert, sizeof tls_alert);
    else if (protocol == PROTOCOL_OTHER || (size <= 0 && size != -EAGAIN) ||
             passage_has_waited(passage, REFUSAL_PATIENCE))
        return passage_reset(passage);
    else
        return false;
    return passage_enter(passage, opening_take_leave);
}

bool opening_refuse(struct passage *passage, unsigned status, const char *why) {
    watch_close(&passage->upstream.watch);
    passage->refusal = copy_string(why);
    passage->refusal_status = status;
    return passage_enter(passage, say_no);
}

static bool inspect_hello(struct passage *passage, size_t size) {
    char name[HOST_CHARS_MAX + 2];
    int result = tls_hello_name(peeked, size, name);
    if (result == 0)
        return passage_has_waited(passage, LEAVE_PATIENCE) && passage_reset(passage);
    if (result < 0 || (*name && !equal(name, passage->host))) {
        passage_report(passage, result < 0 ? "malformed" : "name-mismatch");
        return opening_refuse(passage, 403, "");
    }
    return secrets_concern(passage->host, passage->port) ? exchange_begin(passage, true)
                                                         : passage_enter(passage, tunnel_run);
}

/* They hold no name yet. If they turn out to begin a request or a hello after all, that can no
 * longer be checked, and the connection is reset. */
static bool pass_undecided(struct passage *passage, size_t size) {
    if (!passage->has_passed_some && !passage_has_waited(passage, UNDECIDED_PATIENCE))
        return false;
    passage->wake_at = 0;
    passage->has_passed_some = true;
    ssize_t taken = recv(passage->guest.watch.fd, peeked, size, 0);
    sniff(&passage->sniffer, peeked, MAX(taken, 0));
    buffer_append(&passage->upstream.output, peeked, MAX(taken, 0));
    return true;
}

static bool inspect_guest(struct passage *passage) {
    if (passage->upstream.output.size > 0)
        return side_write(&passage->upstream);
    ssize_t size = peek(passage);
    if (size == -EAGAIN)
        return false;
    struct sniffer sniffer = passage->sniffer;
    enum protocol protocol = sniff(&sniffer, peeked, MAX(size, 0));
    if (size < 0 ||
        (passage->has_passed_some && (protocol == PROTOCOL_TLS || protocol == PROTOCOL_HTTP))) {
        if (size > 0)
            passage_report(passage, "malformed");
        return passage_reset(passage);
    }
    if (protocol == PROTOCOL_TLS)
        return inspect_hello(passage, size);
    if (protocol == PROTOCOL_HTTP)
        return exchange_begin(passage, false);
    return size == 0 || protocol == PROTOCOL_OTHER ? passage_enter(passage, tunnel_run)
                                                   : pass_undecided(passage, size);
}

/* In some protocols the server speaks first. */
bool opening_inspect(struct passage *passage) {
    bool has_progressed = tunnel_flow(passage, INWARDS);
    return passage->is_over || inspect_guest(passage) || has_progressed;
}
