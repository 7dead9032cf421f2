/* Reading a guest's DNS queries, and answering them (RFC 1035). No query is ever passed on. */
#pragma once

#include "base/rules.h"

#define DNS_PACKET_MAX 1232

enum dns_outcome {
    DNS_FOUND = 0,
    DNS_FAILED = 2,
    DNS_NO_SUCH_NAME = 3,
};

struct dns_query {
    uint8_t id[2], flags;
    uint8_t question[HOST_CHARS_MAX + 6]; /* as it was sent */
    size_t question_size;
    char name[HOST_CHARS_MAX + 1]; /* plain; empty if no host could have it */
    bool wants_ipv4, has_edns;
};

/* False for anything but one well-formed question. */
bool dns_parse(const uint8_t *packet, size_t size, struct dns_query *ret_query);
/* `address` is in host order, and only given for an A query. `why` may be NULL. */
void dns_append_answer(struct buffer *packet, const struct dns_query *query,
                       enum dns_outcome outcome, uint32_t address, const char *why);
