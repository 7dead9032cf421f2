/* Reading a guest's DNS queries, and answering them (RFC 1035). */
#pragma once

#include "lib/json.h"
#include "lib/rules.h"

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
    unsigned type;                 /* zero outside the Internet class */
    bool has_edns;
};

struct dns_answer {
    enum dns_outcome outcome;
    const char *why;       /* or NULL */
    const json_t *records; /* each one's data in hexadecimal, of the query's type; or NULL */
    uint32_t address;      /* in host order, for an A query */
    bool is_over_tcp;
};

/* False for anything but one well-formed question. */
bool dns_parse(const uint8_t *packet, size_t size, struct dns_query *ret_query);
void dns_append_answer(struct buffer *packet, const struct dns_query *query,
                       const struct dns_answer *answer);
