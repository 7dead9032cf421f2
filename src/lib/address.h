/* IP addresses, and which of them no session may reach. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>

#include "lib/macros.h"

#define IPV4_OFFSET 12
#define IPV4_PREFIX_BITS (8 * IPV4_OFFSET)

/* An IPv4 address is held in its IPv4-mapped form, so that it has only one. */
struct address {
    uint8_t bytes[16];
};

struct range {
    struct address start;
    unsigned bits; /* of all 128 */
};

struct address_text {
    char text[INET6_ADDRSTRLEN + sizeof "/128"];
};

bool address_is_ipv4(const struct address *address);
bool address_parse(const char *text, struct address *ret_address);
struct address_text address_format(const struct address *address);
/* False for another family. */
bool address_of_socket(const struct sockaddr *socket_address, struct address *ret_address);
socklen_t address_for_socket(const struct address *address, uint16_t port,
                             struct sockaddr_storage *ret_storage);

/* ADDRESS, or ADDRESS/BITS. */
bool range_parse(const char *text, struct range *ret_range);
struct address_text range_format(const struct range *range);
/* An address that NAT64 would translate counts as what it would become, too. */
bool range_has(const struct range *range, const struct address *address);

/* All that is not the public internet, in each spelling. False past the last. An IPv6 address must
 * also lie within one of the two `public_ipv6` ranges. */
bool blocked_range_at(size_t index, struct range *ret_range);
bool public_ipv6_at(size_t index, struct range *ret_range);
bool address_is_public(const struct address *address);
/* Link-local, where clouds keep their metadata, and the metadata addresses outside it. Not even the
 * operator can exempt these. */
bool address_is_metadata(const struct address *address);

/* Ends with zero. */
extern const uint16_t mail_ports[];
bool is_mail_port(unsigned port);
