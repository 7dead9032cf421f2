/* One visitor's connection. Each of its requests gets a connection of its own to the core, and so
 * is judged afresh.
 *
 * Both sockets are edge-triggered. Any event lets the present stage take steps until it makes no
 * more progress. */
#pragma once

#include <openssl/ssl.h>

#include "lib/list.h"
#include "lib/poller.h"
#include "services/preview/heads.h"

struct visit;

struct side {
    struct watch watch;
    struct visit *visit;
    SSL *tls; /* or NULL */
    struct buffer input, output;
    bool has_ended; /* nothing more will come from it */
    bool is_broken; /* and not by an orderly close */
    bool is_deaf;   /* it takes nothing more */
};

/* Returns whether it made progress. */
typedef bool visit_stage(struct visit *visit);

struct visit {
    struct link link;
    struct side visitor, core;
    visit_stage *stage;
    uint64_t deadline; /* of the stage */
    bool has_more, is_over;
    bool wants_core; /* it waits for visit_join */

    /* The rest are of the present request. */
    struct wish wish;
    struct http_body request, response;
    unsigned core_status; /* zero until the core has answered */
    bool chunks_request, chunks_response, is_responding, is_last;
};

/* Both take the socket. */
struct visit *visit_new(int socket);
void visit_join(struct visit *visit, int socket_to_core);
void visit_refuse(struct visit *visit, unsigned status, const char *why);
/* Whether it has no request under way. */
bool visit_is_idle(const struct visit *visit);
void visit_free(struct visit *visit);
