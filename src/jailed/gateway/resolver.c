#include "jailed/gateway/resolver.h"

#include <arpa/nameser.h>
#include <netinet/in.h>

#include "jailed/gateway/core.h"
#include "jailed/gateway/dns.h"
#include "jailed/gateway/names.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/poller.h"

#define LOOKUPS_MAX 128
#define TCP_PATIENCE (10 * SECOND)

struct lookup {
    struct dns_query query;
    struct connection *connection; /* if it came over TCP; or else: */
    struct sockaddr_in guest;
    /* The address that was asked, which must be the one to answer. */
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct in_pktinfo))];
    } arrival;
};

static struct watch server;
static unsigned lookups;

static void answer(struct lookup *lookup, struct dns_answer answer) {
    AUTO_BUFFER struct buffer packet = {0};
    if (answer.outcome == DNS_FOUND && lookup->query.type == ns_t_a)
        answer.address = names_address_of(lookup->query.name);
    answer.is_over_tcp = lookup->connection != NULL;
    dns_append_answer(&packet, &lookup->query, &answer);
    struct msghdr message = {
        &lookup->guest,   sizeof lookup->guest,  &(struct iovec){packet.data, packet.size}, 1,
        &lookup->arrival, sizeof lookup->arrival};
    if (lookup->connection) {
        struct buffer *output = &lookup->connection->guest.output;
        buffer_append(output, &(uint16_t){htons(packet.size)}, NS_INT16SZ);
        buffer_append(output, packet.data, packet.size);
        connection_enter(lookup->connection, resolver_serve);
    } else {
        sendmsg(server.fd, &message, 0);
    }
    free(lookup);
}

/* A refusal with a status from 500 up says nothing about the name. */
static void on_decision(void *lookup, const json_t *decision, int socket) {
    const char *why = decision ? json_get_string(decision, "refusal") : CORE_IS_AWAY;
    bool has_failed = !decision || json_get_integer(decision, "status") >= 500;
    lookups--;
    answer(lookup,
           (struct dns_answer){has_failed                                     ? DNS_FAILED
                               : why || json_get_bool(decision, "is_missing") ? DNS_NO_SUCH_NAME
                                                                              : DNS_FOUND,
                               why, json_object_get(decision, "records")});
}

static void look_up(struct lookup *lookup) {
    unsigned type = lookup->query.type;
    if (!*lookup->query.name) {
        answer(lookup, (struct dns_answer){DNS_NO_SUCH_NAME, "no host can have that name"});
    } else if (lookups >= LOOKUPS_MAX) {
        answer(lookup,
               (struct dns_answer){DNS_FAILED, "too many names are being looked up at once"});
    } else {
        lookups++;
        core_ask(json_pack("{s:s, s:s, s:i, s:b, s:s*}", "op", "resolve", "host",
                           lookup->query.name, "guest_port",
                           lookup->connection ? lookup->connection->guest_port
                                              : ntohs(lookup->guest.sin_port),
                           "is_over_udp", !lookup->connection, "records",
                           type == ns_t_srv   ? "srv"
                           : type == ns_t_txt ? "txt"
                                              : NULL),
                 on_decision, lookup);
    }
}

static void on_query(struct watch *watch, uint32_t events) {
    uint8_t packet[DNS_PACKET_MAX];
    struct lookup *lookup = NEW(struct lookup);
    struct msghdr message = {
        &lookup->guest,   sizeof lookup->guest,  &(struct iovec){packet, sizeof packet}, 1,
        &lookup->arrival, sizeof lookup->arrival};
    ssize_t size = recvmsg(watch->fd, &message, 0);
    if (size < 0 || !dns_parse(packet, size, &lookup->query))
        free(lookup);
    else
        look_up(lookup);
}

/* One query at a time, each after its size. */
bool resolver_serve(struct connection *connection) {
    struct side *guest = &connection->guest;
    const uint8_t *input = (const uint8_t *)guest->input.data;
    size_t size = guest->input.size >= NS_INT16SZ ? input[0] << 8 | input[1] : 0;
    if (connection_has_waited(connection, TCP_PATIENCE))
        return connection_finish(connection);
    if (guest->output.size > 0)
        return side_write(guest);
    if (guest->input.size < NS_INT16SZ + size)
        return guest->has_ended ? connection_finish(connection) : side_read(guest);

    struct dns_query query;
    if (!dns_parse(input + NS_INT16SZ, size, &query))
        return connection_reset(connection);
    buffer_consume(&guest->input, NS_INT16SZ + size);
    struct lookup *lookup = NEW(struct lookup);
    *lookup = (struct lookup){query, connection};
    connection_enter(connection, NULL);
    look_up(lookup);
    return connection->stage != NULL;
}

void resolver_start(int socket) {
    server = (struct watch){.fd = socket, .ready = on_query};
    if (watch_set(&server, EPOLLIN) < 0)
        abort();
}
