#include "lib/address.h"

#include <stdio.h>

#include "lib/text.h"

#define ADDRESS_BITS 128

static const struct address ipv4_prefix = {{[10] = 0xff, 0xff}};
static const struct address nat64_prefix = {{0, 0x64, 0xff, 0x9b}};

static const char *const blocked_ipv4[] = {
    "0.0.0.0/8",        /* this network */
    "10.0.0.0/8",       /* private */
    "100.64.0.0/10",    /* carriers' NAT, and Alibaba's metadata */
    "127.0.0.0/8",      /* loopback */
    "168.63.129.16/32", /* Azure's own services */
    "169.254.0.0/16",   /* link-local */
    "172.16.0.0/12",    /* private */
    "192.0.0.0/24",     /* protocol assignments, and Oracle's metadata */
    "192.168.0.0/16",   /* private */
    "198.18.0.0/15",    /* benchmarking */
    "22.0.0.0/8",       /* the addresses that a gateway makes up */
    "224.0.0.0/3",      /* multicast, reserved and broadcast */
};
/* Teredo and 6to4 carry an IPv4 address within them. */
static const char *const blocked_ipv6[] = {"2001::/32", "2002::/16"};
static const char *const public_ipv6[] = {"2000::/3", "64:ff9b::/96"};
static const char *const metadata[] = {"169.254.0.0/16", "168.63.129.16", "100.100.100.200",
                                       "192.0.0.192",    "fe80::/10",     "fd00:ec2::/32",
                                       "fd20:ce::254"};

const uint16_t mail_ports[] = {25, 465, 587, 2525, 0};

bool is_mail_port(unsigned port) {
    for (const uint16_t *each = mail_ports; *each; each++)
        if (*each == port)
            return true;
    return false;
}

bool address_is_ipv4(const struct address *address) {
    return memcmp(address, &ipv4_prefix, IPV4_OFFSET) == 0;
}

bool address_parse(const char *text, struct address *ret_address) {
    struct address address = ipv4_prefix;
    if (inet_pton(AF_INET, text, address.bytes + IPV4_OFFSET) != 1 &&
        inet_pton(AF_INET6, text, address.bytes) != 1)
        return false;
    *ret_address = address;
    return true;
}

struct address_text address_format(const struct address *address) {
    struct address_text shown;
    bool is_ipv4 = address_is_ipv4(address);
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, address->bytes + (is_ipv4 ? IPV4_OFFSET : 0),
              shown.text, sizeof shown.text);
    return shown;
}

bool address_of_socket(const struct sockaddr *socket_address, struct address *ret_address) {
    *ret_address = ipv4_prefix;
    if (socket_address->sa_family == AF_INET)
        memcpy(ret_address->bytes + IPV4_OFFSET,
               &((const struct sockaddr_in *)socket_address)->sin_addr, sizeof(struct in_addr));
    else if (socket_address->sa_family == AF_INET6)
        memcpy(ret_address, &((const struct sockaddr_in6 *)socket_address)->sin6_addr,
               sizeof *ret_address);
    return socket_address->sa_family == AF_INET || socket_address->sa_family == AF_INET6;
}

socklen_t address_for_socket(const struct address *address, uint16_t port,
                             struct sockaddr_storage *ret_storage) {
    struct sockaddr_in four = {AF_INET, htons(port)};
    struct sockaddr_in6 six = {AF_INET6, htons(port)};
    memcpy(&four.sin_addr, address->bytes + IPV4_OFFSET, sizeof four.sin_addr);
    memcpy(&six.sin6_addr, address, sizeof six.sin6_addr);
    socklen_t size = address_is_ipv4(address) ? sizeof four : sizeof six;
    memcpy(ret_storage, address_is_ipv4(address) ? (void *)&four : (void *)&six, size);
    return size;
}

static struct address masked(struct address address, unsigned bits) {
    for (unsigned bit = bits; bit < ADDRESS_BITS; bit++)
        address.bytes[bit / 8] &= ~(0x80 >> bit % 8);
    return address;
}

bool range_parse(const char *text, struct range *ret_range) {
    struct address_text start;
    struct address address;
    size_t size = strcspn(text, "/");
    snprintf(start.text, sizeof start.text, "%.*s", (int)MIN(size, sizeof start.text), text);
    uint64_t skipped = strchr(start.text, ':') ? 0 : IPV4_PREFIX_BITS,
             bits = ADDRESS_BITS - skipped;
    if (!address_parse(start.text, &address) ||
        (text[size] && !parse_number(text + size + 1, 10, &bits)) || bits > ADDRESS_BITS - skipped)
        return false;
    *ret_range = (struct range){masked(address, skipped + bits), skipped + bits};
    return true;
}

struct address_text range_format(const struct range *range) {
    struct address_text shown = address_format(&range->start);
    size_t size = strlen(shown.text);
    if (range->bits < ADDRESS_BITS)
        snprintf(shown.text + size, sizeof shown.text - size, "/%u",
                 range->bits - (address_is_ipv4(&range->start) ? IPV4_PREFIX_BITS : 0));
    return shown;
}

static bool has_exactly(const struct range *range, const struct address *address) {
    struct address start = masked(*address, range->bits);
    return memcmp(&start, &range->start, sizeof start) == 0;
}

bool range_has(const struct range *range, const struct address *address) {
    struct address translated = *address;
    if (memcmp(address, &nat64_prefix, IPV4_OFFSET) == 0)
        memcpy(&translated, &ipv4_prefix, IPV4_OFFSET);
    return has_exactly(range, address) || has_exactly(range, &translated);
}

bool blocked_range_at(size_t index, struct range *ret_range) {
    const size_t count = ARRAY_SIZE(blocked_ipv4);
    if (index >= 2 * count)
        return index - 2 * count < ARRAY_SIZE(blocked_ipv6) &&
               range_parse(blocked_ipv6[index - 2 * count], ret_range);
    range_parse(blocked_ipv4[index % count], ret_range);
    if (index >= count)
        memcpy(&ret_range->start, &nat64_prefix, IPV4_OFFSET);
    return true;
}

bool public_ipv6_at(size_t index, struct range *ret_range) {
    return index < ARRAY_SIZE(public_ipv6) && range_parse(public_ipv6[index], ret_range);
}

static bool metadata_at(size_t index, struct range *ret_range) {
    return index < ARRAY_SIZE(metadata) && range_parse(metadata[index], ret_range);
}

static bool is_in_any(bool (*range_at)(size_t index, struct range *ret_range),
                      const struct address *address) {
    struct range range;
    for (size_t i = 0; range_at(i, &range); i++)
        if (range_has(&range, address))
            return true;
    return false;
}

bool address_is_public(const struct address *address) {
    return (address_is_ipv4(address) || is_in_any(public_ipv6_at, address)) &&
           !is_in_any(blocked_range_at, address);
}

bool address_is_metadata(const struct address *address) {
    return is_in_any(metadata_at, address);
}
