/* What hosts ask of each other directly: POST /fleet/SUBJECT, with a password that is derived from
 * the fleet's key. core/http/fleet/peer.c answers. */
#pragma once

#include "lib/digest.h"
#include "lib/fleet/http.h"
#include "lib/fleet/members.h"
#include "lib/task.h"

#define PEER_HEADER "Mayfly-Peer"

/* The subjects. Hosts of different releases share a fleet, so their texts never change. */
#define PEER_ARTIFACTS "parcels"
#define PEER_CATALOG "catalog"
#define PEER_EVENTS "events"
#define PEER_FRESHNESS "freshness"
#define PEER_KEY "key"
#define PEER_METERED "metered"
#define PEER_NEWS "news"
#define PEER_PING "ping"
#define PEER_RECALL "recall"
#define PEER_TAKE "take"
#define PEER_USAGE "usage"

/* A failure is -EHOSTUNREACH if no answer came, and -EREMOTE for a refusal. */
typedef void peer_callback(void *userdata, json_t *reply, const struct failure *failure);

/* `body` may be NULL, and stays the caller's. */
void peer_ask(const struct member *member, const char *subject, const json_t *body,
              uint64_t timeout, peer_callback *callback, void *userdata);

/* Asks those that `names` lists, or with NULL all, but not this host or a lost one. Returns each
 * one's reply by its name, or null. */
WAITS json_t *peers_ask(const json_t *names, const char *subject, const json_t *body);
WAITS json_t *peers_ask_within(const json_t *names, const char *subject, const json_t *body,
                               uint64_t patience);

/* Marks a call as a member's, and tells whether one is. */
void peer_sign(struct http *http, const char *header);
struct digest_text peer_password(void);
bool peer_is_genuine(const char *password);
