#include "egress/gateway/resolver.h"

#include <netinet/in.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/poller.h"
#include "base/text.h"
#include "egress/gateway/core.h"
#include "egress/gateway/dns.h"
#include "mayfly/guest_link.h"

/* The oldest makes way for a new one. Its address is not given out again for a long while. */
#define NAMES_MAX 4096
#define ADDRESSES 65536
#define LOOKUPS_MAX 128

struct lookup {
    struct dns_query query;
    struct sockaddr_in guest;
    /* The address that was asked, which must be the one to answer. */
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct in_pktinfo))];
    } arrival;
};

static struct watch server;
static struct {
    char *name;
    uint32_t address;
} names[NAMES_MAX];
static uint32_t names_made;
static unsigned lookups;

const char *resolver_name_of(uint32_t address) {
    return names[address % NAMES_MAX].address == address ? names[address % NAMES_MAX].name : NULL;
}

static uint32_t address_for(const char *name) {
    for (size_t i = 0; i <= MIN(names_made, NAMES_MAX - 1); i++)
        if (equal(names[i].name, name))
            return names[i].address;
    uint32_t address = MADE_UP_NETWORK + ++names_made % ADDRESSES;
    free(names[address % NAMES_MAX].name);
    names[address % NAMES_MAX].name = copy_string(name);
    return names[address % NAMES_MAX].address = address;
}

static void answer(struct lookup *lookup, enum dns_outcome outcome, const char *why) {
    AUTO_BUFFER struct buffer packet = {0};
    dns_append_answer(&packet, &lookup->query, outcome,
                      outcome == DNS_FOUND ? address_for(lookup->query.name) : 0, why);
    struct msghdr message = {
        &lookup->guest,   sizeof lookup->guest,  &(struct iovec){packet.data, packet.size}, 1,
        &lookup->arrival, sizeof lookup->arrival};
    sendmsg(server.fd, &message, 0);
    free(lookup);
}

static void on_decision(void *lookup, const json_t *decision, int socket) {
    const char *why = json_get_string(decision, "refusal");
    lookups--;
    answer(lookup,
           !decision ? DNS_FAILED
           : why     ? DNS_NO_SUCH_NAME
                     : DNS_FOUND,
           decision ? why : CORE_IS_AWAY);
}

static void on_query(struct watch *watch, uint32_t events) {
    uint8_t packet[DNS_PACKET_MAX];
    struct lookup *lookup = NEW(struct lookup);
    struct msghdr message = {
        &lookup->guest,   sizeof lookup->guest,  &(struct iovec){packet, sizeof packet}, 1,
        &lookup->arrival, sizeof lookup->arrival};
    ssize_t size = recvmsg(watch->fd, &message, 0);
    if (size < 0 || !dns_parse(packet, size, &lookup->query)) {
        free(lookup);
    } else if (!*lookup->query.name) {
        answer(lookup, DNS_NO_SUCH_NAME, "no host can have that name");
    } else if (lookups >= LOOKUPS_MAX) {
        answer(lookup, DNS_FAILED, "too many names are being looked up at once");
    } else {
        lookups++;
        core_ask(json_pack("{s:s, s:s}", "op", "resolve", "host", lookup->query.name), on_decision,
                 lookup);
    }
}

void resolver_start(int socket) {
    server = (struct watch){.fd = socket, .ready = on_query};
    if (watch_set(&server, EPOLLIN) < 0)
        abort();
}
