/* What a session remembers of its network. */
#pragma once

#include "core/session/network/traffic.h"
#include "lib/digest.h"
#include "lib/list.h"

struct agent_call;
struct channel;

struct broker_calls {
    struct agent_call *waiting; /* at the agent, for the next */
    struct timer timer;
    struct link calls;
    unsigned call_count;
};

struct network {
    struct channel *gateway;      /* NULL if it has none */
    unsigned gateway_number;      /* of those that it has had */
    json_t *secrets;              /* its own, with their values, by name; or NULL */
    struct digest_text authority; /* the seed of its gateways' certificate authority */
    bool has_link; /* its guest has a route, and would wait in vain without a gateway */
    json_t *names; /* that its guest has looked up, by their made-up addresses; or NULL */
    struct traffic traffic;
    struct broker_calls broker;
    struct bucket connections;
    unsigned attempts, refusals_at_agent, losses;
};

/* With NULL or an empty seed, it gets a new one. */
void network_set_authority(struct network *network, const char *seed);
/* What a guest that goes on expects of its next gateway: from a header of the store, or a part of
 * one. */
json_t *network_describe(const struct network *network);
void network_load(struct network *network, const json_t *header);
