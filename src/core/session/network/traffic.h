/* Each destination that a session has wanted, with its counts: for `usage` at once, and for the
 * audit within the session's budget of records. */
#pragma once

#include "core/db/audit.h"
#include "lib/bucket.h"
#include "lib/loop.h"

struct session;

/* Starts zeroed. */
struct traffic {
    json_t *destinations; /* by HOST:PORT, by HOST alone for a name, or by broker:SCOPE */
    json_t *unaudited;    /* those among them whose counts have grown */
    json_t *closed;       /* as keys, those to which the gateway is known to have no connection */
    size_t allowed_count;
    uint64_t egress_bytes, download_bytes;
    struct bucket records;
    struct timer timer;
    bool is_flushing;
    bool is_full_of_refusals[2]; /* of names, and of hosts with a port */
};

struct destination_text {
    char text[262];
};

struct destination_text destination_of(const char *host, unsigned port);

/* From what was stored, which is `destinations`. */
void traffic_load(struct traffic *traffic, json_t *destinations);
void traffic_free(struct traffic *traffic);
json_t *traffic_describe(const struct traffic *traffic);

/* Whether the audit has the session's first connection to it. */
bool traffic_is_allowed(const struct traffic *traffic, const char *host, unsigned port);
/* `address` may be NULL. */
void traffic_note_allowed(struct traffic *traffic, const char *host, unsigned port,
                          const char *address);
void traffic_note_refusal(struct session *session, const char *host, unsigned port,
                          const char *reason);
/* A gateway's totals for one destination. */
void traffic_note_report(struct session *session, const char *host, unsigned port,
                         const json_t *totals);
void traffic_note_call(struct session *session, const char *scope, unsigned calls, uint64_t sent,
                       uint64_t received);
/* Of one counter, what the present gateway has not counted. */
int64_t traffic_count_elsewhere(const struct traffic *traffic, const char *counter);
/* A new gateway counts from zero. */
void traffic_note_new_gateway(struct traffic *traffic);

/* Takes one record from the budget, if there is one. */
bool traffic_may_record(struct traffic *traffic);
/* All that the audit still lacks, for the session's end. */
void traffic_add_records(const struct session *session, struct transaction *transaction);
