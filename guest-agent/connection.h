/* Connections from the core. Callbacks only queue frames and set flags; all writing and closing
 * happens in connections_advance, so that nothing is freed under a caller. */
#pragma once

#include "lib/failure.h"
#include "lib/frame.h"
#include "lib/list.h"
#include "lib/poller.h"

struct connection;

/* How an operation goes on after its request. Every member is optional. */
struct conversation {
    void (*receive)(struct connection *connection, const struct frame *frame);
    /* Once in each turn of the loop, and again whenever the output has all been written. */
    void (*advance)(struct connection *connection);
    /* The conversation is over, for whatever reason: release its state. */
    void (*end)(struct connection *connection);
};

struct connection {
    struct link link;
    struct watch watch;
    struct buffer input, output;
    const struct conversation *conversation;
    void *state;
    json_t *deferred; /* its request, until the hold is over */
    uint64_t last_spoke;
    uint64_t wake_at; /* if not zero, the loop turns no later than this */
    bool paused;      /* reads nothing more for now */
    bool finished;    /* closes once the output is written */
    bool broken;
};

typedef void request_handler(struct connection *connection, json_t *request);

void connections_serve(request_handler *handler);
/* Takes a descriptor that does not block. */
void connection_add(int fd);
/* Returns when it must next be called, or UINT64_MAX. */
uint64_t connections_advance(void);

/* During a hold, conversations stand still. */
void connections_hold(bool held);

/* Ends the present conversation, if any, and begins another. */
void connection_converse(struct connection *connection, const struct conversation *conversation,
                         void *state);
/* Takes the reference to `reply`. */
void connection_reply(struct connection *connection, json_t *reply);
/* These two end the operation. */
void connection_succeed(struct connection *connection, json_t *reply);
void connection_refuse(struct connection *connection, const struct failure *failure);

void refusal_append(struct buffer *buffer, const struct failure *failure);
