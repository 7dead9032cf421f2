/* One visitor's connection. Each of its requests gets a connection of its own to the core, and so
 * is judged afresh.
 *
 * Both sockets are edge-triggered. Any event lets the present stage take steps until it makes no
 * more progress. */
#pragma once

#include "lib/egress/side.h"
#include "lib/list.h"
#include "services/preview/heads.h"

struct visit;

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
    struct preview_request asked;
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
