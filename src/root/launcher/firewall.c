#include "root/launcher/firewall.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/guest_link.h"
#include "root/launcher/ruleset.h"

/* After netinet/in.h, with which it would clash. */
#include <linux/netfilter.h>

/* After any translation of addresses, so that the firewall sees where a packet really goes. */
#define LATE_PRIORITY 100

/* It tracks no connection, so a guest cannot fill the table that all namespaces share. */
int firewall_for_guest(void) {
    struct range guest;
    range_parse(GUEST_ADDRESS, &guest);
    struct ruleset set;
    ruleset_begin(&set, "mayfly");

    ruleset_add_chain(&set, "from_guest", NF_INET_PRE_ROUTING, 0, NF_DROP);
    match_source(&set, &guest);
    match_protocol(&set, IPPROTO_TCP);
    then_divert(&set, GATEWAY_TCP_PORT);
    match_source(&set, &guest);
    match_port(&set, IPPROTO_UDP, DNS_PORT);
    then_accept(&set);
    match_source(&set, &guest);
    then_reject(&set);

    ruleset_add_chain(&set, "onwards", NF_INET_FORWARD, 0, NF_DROP);
    ruleset_add_chain(&set, "to_guest", NF_INET_LOCAL_OUT, 0, NF_DROP);
    match_destination(&set, &guest);
    then_accept(&set);
    return ruleset_commit(&set);
}

static void add_holes(struct ruleset *set,
                      const struct firewall_hole holes[static FIREWALL_HOLES_MAX]) {
    for (const struct firewall_hole *hole = holes; hole < holes + FIREWALL_HOLES_MAX && hole->port;
         hole++) {
        struct range range = {.bits = 8 * sizeof range.start};
        memcpy(&range.start, hole->address, sizeof range.start);
        /* Some clouds have their resolver at the metadata address. */
        if (address_is_metadata(&range.start) && hole->port != DNS_PORT)
            continue;
        match_destination(set, &range);
        match_port(set, hole->protocol, hole->port);
        then_accept(set);
    }
}

int firewall_for_connector(uid_t uid, const struct firewall_hole holes[static FIREWALL_HOLES_MAX]) {
    char table[32];
    snprintf(table, sizeof table, "mayfly_%u", uid);
    struct ruleset set;
    struct range range;
    ruleset_begin(&set, table);

    ruleset_add_chain(&set, "connector", NO_HOOK, 0, 0);
    for (const uint16_t *port = mail_ports; *port; port++) {
        match_port(&set, IPPROTO_TCP, *port);
        then_reject(&set);
    }
    add_holes(&set, holes);
    match_local_destination(&set);
    then_reject(&set);
    for (size_t i = 0; blocked_range_at(i, &range); i++) {
        match_destination(&set, &range);
        then_reject(&set);
    }
    for (size_t i = 0; public_ipv6_at(i, &range); i++) {
        match_destination(&set, &range);
        match_protocol(&set, IPPROTO_TCP);
        then_accept(&set);
    }
    match_ipv4(&set);
    match_protocol(&set, IPPROTO_TCP);
    then_accept(&set);
    then_reject(&set);

    ruleset_add_chain(&set, "output", NF_INET_LOCAL_OUT, LATE_PRIORITY, NF_ACCEPT);
    match_uid(&set, uid);
    then_go_to(&set, "connector");
    return ruleset_commit(&set);
}
