/* The link between a guest and its gateway. It lies in a namespace of its own, so every session has
 * the same addresses, and a clone needs no renumbering. */
#pragma once

#define GUEST_DEVICE "eth0"
#define GUEST_ADDRESS "198.19.255.2"
#define GUEST_MAC "\x02\x6d\x66\x00\x00\x02"

/* The other end: a tap, or under gVisor one of a veth pair. */
#define GATEWAY_DEVICE "guest"
#define GATEWAY_ADDRESS "198.19.255.1"
#define GATEWAY_MAC "\x02\x6d\x66\x00\x00\x01"
#define GUEST_LINK_BITS 30

/* Where nftables sends all of the guest's TCP, whatever its destination. */
#define GATEWAY_TCP_PORT 1
#define DNS_PORT 53
/* 198.18.0.0/16: the addresses that stand for names. */
#define MADE_UP_NETWORK 0xc6120000u

/* On the guest's own loopback. */
#define BROKER_PORT 7412
