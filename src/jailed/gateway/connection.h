/* One of the guest's TCP connections, and the upstream one that it is joined to.
 *
 * Both sockets are edge-triggered. Any event lets the connection's present stage take steps until
 * it makes no more progress, so a stage never says what it waits for. */
#pragma once

#include <openssl/ssl.h>

#include "jailed/gateway/meter.h"
#include "jailed/gateway/sniff.h"
#include "lib/address.h"
#include "lib/egress/side.h"
#include "lib/list.h"
#include "lib/poller.h"
#include "lib/rules.h"

#define LEAVE_PATIENCE (5 * SECOND)

struct connection;

/* Returns whether it made progress. */
typedef bool connection_stage(struct connection *connection);

struct connection {
    struct link link;
    char host[HOST_CHARS_MAX + 1];
    unsigned port, guest_port;
    struct address address; /* that it was joined to */
    struct side guest, upstream;
    struct meter *meter;

    connection_stage *stage; /* NULL while the core is being asked */
    uint64_t wake_at;        /* if not zero, the stage runs then too */
    bool has_more, is_over;

    struct sniffer sniffer; /* of the bytes that have been passed on */
    bool has_passed_some;
    char *refusal;
    unsigned refusal_status;
    struct exchange *exchange;
};

/* These end the present stage, and return true, which is progress. */
bool connection_enter(struct connection *connection, connection_stage *stage);
bool connection_finish(struct connection *connection);
bool connection_reset(struct connection *connection);

/* Sends the guest's output, and closes once the guest has had time to read it. */
connection_stage connection_take_leave;
/* Starts the stage's wait, if that has not begun. */
bool connection_has_waited(struct connection *connection, uint64_t patience);
/* Tells the core of a refusal that is the gateway's own. */
void connection_report(const struct connection *connection, const char *reason);
/* How much may be moved now. If a limit is all that stops it, the connection is reset. */
size_t connection_room(struct connection *connection, enum direction direction);

/* Both return whether they made progress, and count what goes to or comes from upstream. */
bool side_read(struct side *side);
bool side_write(struct side *side);
void side_shut(struct side *side);
