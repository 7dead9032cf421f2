/* Each destination that a session has wanted, with its counts. */
#pragma once

#include <jansson.h>

#include "lib/bucket.h"
#include "lib/loop.h"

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
/* Of one counter, what the present gateway has not counted. */
int64_t traffic_count_elsewhere(const struct traffic *traffic, const char *counter);
/* A new gateway counts from zero. */
void traffic_note_new_gateway(struct traffic *traffic);

/* An entry has these, and "refusals" by reason. "audited" has the same, as the audit has them, and
 * "earlier" as gateways before the present one left them. */
#define TRAFFIC_COUNTERS 3
extern const char *const traffic_counters[TRAFFIC_COUNTERS];
/* Adds it if it is missing. `host` is NULL for one that is none. */
json_t *traffic_entry(struct traffic *traffic, const char *key, const char *host, unsigned port);
/* Both give a new object: what the entry is about, and its counts. */
json_t *traffic_identify(const char *key, const json_t *entry);
json_t *traffic_counts_of(const json_t *entry);
