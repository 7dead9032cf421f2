/* A session's network: its gateway, what that must know, and what the guest must be told. */
#pragma once

#include "core/session/network/broker.h"
#include "core/session/network/traffic.h"
#include "core/tenant/tenant.h"
#include "lib/digest.h"

struct network {
    struct channel *gateway;      /* NULL if it has none */
    unsigned gateway_number;      /* of those that it has had */
    json_t *secrets;              /* its own, with their values, by name; or NULL */
    struct digest_text authority; /* the seed of its gateways' certificate authority */
    bool has_link; /* its guest has a route, and would wait in vain without a gateway */
    json_t *names; /* that its guest has looked up, by their made-up addresses; or NULL */
    struct traffic traffic;
    struct broker_desk broker;
    struct bucket connections;
    unsigned attempts, losses;
};

typedef void network_callback(void *userdata, const struct failure *failure);

/* Brings all in line with the session's settings. One at a time; the session may end meanwhile. May
 * call back at once. */
void network_apply(struct session *session, network_callback *callback, void *userdata);
/* With NULL or an empty seed, it gets a new one. */
void network_set_authority(struct session *session, const char *seed);
/* What a guest that goes on expects of its next gateway: from a header of the store, or a part of
 * one. */
json_t *network_describe(const struct session *session);
void network_load(struct session *session, const json_t *header);
/* For a session that outlived the last daemon. */
void network_adopt(struct session *session);
/* After a change to anything that decides for the tenant's sessions; with NULL, for all. */
void networks_review(const struct tenant *tenant);
void networks_renew_secrets(const struct tenant *tenant);
/* Before its sandbox goes: takes the gateway's last counts. May call back at once. */
void network_stop(struct session *session, void (*callback)(void *userdata), void *userdata);

/* Counts a call to the broker, which shares the session's limits with its gateway. */
void network_note_call(struct session *session, const char *scope, unsigned calls, uint64_t sent,
                       uint64_t received);
/* Takes one connection from the session's rate. Returns how long it must wait. */
uint64_t network_take_turn(struct session *session);
