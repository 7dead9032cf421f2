/* One of the guest's TCP connections, and the upstream one that it is joined to.
 *
 * Both sockets are edge-triggered. Any event lets the passage's present stage take steps until it
 * makes no more progress, so a stage never says what it waits for. */
#pragma once

#include <openssl/ssl.h>

#include "jailed/gateway/meter.h"
#include "jailed/gateway/sniff.h"
#include "lib/address.h"
#include "lib/list.h"
#include "lib/poller.h"
#include "lib/rules.h"

struct passage;

struct side {
    struct watch watch;
    struct passage *passage;
    SSL *tls; /* or NULL */
    struct buffer input, output;
    bool has_ended; /* nothing more will come from it */
    bool is_broken; /* and not by an orderly close */
    bool is_deaf;   /* it takes nothing more */
    bool is_shut;   /* it has been told that nothing more will come */
    int pipe[2];    /* holds bytes on their way to it, in a tunnel */
    size_t piped;
};

/* Returns whether it made progress. */
typedef bool passage_stage(struct passage *passage);

struct passage {
    struct link link;
    char host[HOST_CHARS_MAX + 1];
    unsigned port;
    struct address address; /* that it was joined to */
    struct side guest, upstream;
    struct meter *meter;

    passage_stage *stage; /* NULL while the core is being asked */
    uint64_t wake_at;     /* if not zero, the stage runs then too */
    bool has_more, is_over;

    struct sniffer sniffer; /* of the bytes that have been passed on */
    bool has_passed_some;
    char *refusal;
    unsigned refusal_status;
    struct exchange *exchange;
};

void passages_listen(int listener);
/* Resets those to that destination. */
void passages_close(const char *host, unsigned port);
void passages_close_within(const json_t *ranges);
/* Runs the stages that are due. Returns when it must next be called, or UINT64_MAX. */
uint64_t passages_advance(void);

/* These end the present stage, and return true, which is progress. */
bool passage_enter(struct passage *passage, passage_stage *stage);
bool passage_finish(struct passage *passage);
bool passage_reset(struct passage *passage);

/* Starts the stage's wait, if that has not begun. */
bool passage_has_waited(struct passage *passage, uint64_t patience);
/* Tells the core of a refusal that is the gateway's own. */
void passage_report(const struct passage *passage, const char *reason);
/* How much may be moved now. If a limit is all that stops it, the passage is reset. */
size_t passage_room(struct passage *passage, enum direction direction);

/* Both return whether they made progress, and count what goes to or comes from upstream. */
bool side_read(struct side *side);
bool side_write(struct side *side);
void side_shut(struct side *side);
