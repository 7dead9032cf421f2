/* Writing an nftables table, over libnftnl. It takes the place of any table of its name, all at
 * once. A rule is a row of matches, ended by what is to be done. */
#pragma once

#include <libnftnl/rule.h>

#include "lib/address.h"
#include "lib/buffer.h"

/* For a chain that only other chains lead to. */
#define NO_HOOK (-1)

struct ruleset {
    const char *table, *chain;
    struct nftnl_rule *rule; /* the one being written */
    struct buffer batch;
    unsigned sequence;
};

void ruleset_begin(struct ruleset *set, const char *table);
/* The rules that follow are this chain's. `policy` is NF_ACCEPT or NF_DROP. */
void ruleset_add_chain(struct ruleset *set, const char *name, int hook, int priority,
                       unsigned policy);
/* In the present network namespace. Frees the set. */
int ruleset_commit(struct ruleset *set);

void match_uid(struct ruleset *set, uint32_t uid);
void match_ipv4(struct ruleset *set);
void match_source(struct ruleset *set, const struct range *range);
void match_destination(struct ruleset *set, const struct range *range);
/* Any address that is this host's own, whenever the packet is sent. */
void match_local_destination(struct ruleset *set);
void match_protocol(struct ruleset *set, uint8_t protocol);
void match_port(struct ruleset *set, uint8_t protocol, uint16_t port);

void then_accept(struct ruleset *set);
void then_go_to(struct ruleset *set, const char *chain);
void then_reject(struct ruleset *set);
/* To the transparent listener on that port, with its destination unchanged. */
void then_divert(struct ruleset *set, uint16_t port);
