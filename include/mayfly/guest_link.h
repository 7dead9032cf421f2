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
/* 22.0.0.0/8: the addresses that stand for names. Libraries that guard against request forgery take
 * it for public, and it has no public service. No packet with such an address leaves the link. */
#define MADE_UP_NETWORK 0x16000000u
#define MADE_UP_ADDRESSES (1u << 24)
/* That a session remembers, of the names that it has looked up. */
#define MADE_UP_NAMES_MAX 4096

/* On the guest's own loopback. */
#define BROKER_PORT 7412
