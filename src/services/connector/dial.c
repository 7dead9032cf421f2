#include "services/connector/dial.h"

/* Debian 12's release has no other way to ask for records. */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>
#include <ifaddrs.h>
#include <string.h>

#include "lib/address.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/list.h"
#include "lib/poller.h"
#include "lib/text.h"
#include "services/connector/proxy.h"
#include "services/connector/records.h"

#define ADDRESSES_MAX 4
/* For each of the three name servers, over UDP and TCP. */
#define RESOLVER_SOCKETS_MAX 6
#define RESOLVER_TIMEOUT_MS 1500
#define RESOLVER_TRIES 2
#define ATTEMPT_PATIENCE (2 * SECOND)
#define LAST_ATTEMPT_PATIENCE (10 * SECOND)
#define PROXY_PATIENCE (15 * SECOND)

struct resolver_socket {
    struct watch watch;
    struct dial *dial;
};

struct dial {
    struct link link;
    json_t *request;
    dial_callback *callback;

    ares_channel channel;
    struct resolver_socket sockets[RESOLVER_SOCKETS_MAX];
    const char *unresolved; /* why, or NULL */
    bool is_resolved, has_blocked;
    json_t *records; /* if they were asked for, and the name server has answered */
    bool is_missing;

    struct address addresses[ADDRESSES_MAX];
    size_t count, tried;
    struct watch attempt;
    uint64_t deadline;
    int error;

    /* If what it has connected to is a proxy. */
    bool has_asked;
    struct buffer answer;
};

static struct link dials = LIST_INITIALIZER(dials);

/* If they cannot be listed, any address might be. */
static bool is_own(const struct address *address) {
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return true;
    bool found = false;
    struct range own = {.bits = 8 * sizeof own.start};
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        found |= each->ifa_addr && address_of_socket(each->ifa_addr, &own.start) &&
                 range_has(&own, address);
    freeifaddrs(all);
    return found;
}

static void consider(struct dial *dial, const struct address *address, bool is_exempt) {
    const json_t *blocked = json_object_get(dial->request, "blocked");
    bool is_blocked =
        is_exempt ? address_is_metadata(address) : !address_is_public(address) || is_own(address);
    struct range range;
    for (size_t i = 0; i < json_array_size(blocked); i++)
        is_blocked |= range_parse(json_string_value(json_array_get(blocked, i)) ?: "", &range) &&
                      range_has(&range, address);
    dial->has_blocked |= is_blocked;
    if (!is_blocked)
        dial->addresses[dial->count++] = *address;
}

/* IPv4 goes first, since a host is likelier to lack a route for IPv6; but it leaves a place. */
static void on_resolved(void *userdata, int status, int timeouts, struct ares_addrinfo *found) {
    struct dial *dial = userdata;
    dial->is_resolved = true;
    dial->unresolved = status == ARES_SUCCESS ? NULL : ares_strerror(status);
    for (int wants_ipv4 = 1; found && wants_ipv4 >= 0; wants_ipv4--) {
        struct address address;
        for (const struct ares_addrinfo_node *node = found->nodes; node; node = node->ai_next)
            if (dial->count + wants_ipv4 < ADDRESSES_MAX &&
                address_of_socket(node->ai_addr, &address) &&
                address_is_ipv4(&address) == wants_ipv4)
                consider(dial, &address, false);
    }
    if (found)
        ares_freeaddrinfo(found);
}

static void on_resolver_socket(struct watch *watch, uint32_t events) {
    ares_process_fd(CONTAINER_OF(watch, struct resolver_socket, watch)->dial->channel,
                    events & ~EPOLLOUT ? watch->fd : ARES_SOCKET_BAD,
                    events & EPOLLOUT ? watch->fd : ARES_SOCKET_BAD);
}

/* The library closes its own sockets. */
static void on_socket_state(void *userdata, ares_socket_t fd, int reads, int writes) {
    struct dial *dial = userdata;
    struct resolver_socket *place = NULL;
    for (struct resolver_socket *each = dial->sockets; each < dial->sockets + RESOLVER_SOCKETS_MAX;
         each++)
        if (each->watch.events ? each->watch.fd == fd : !place)
            place = each;
    if (!place)
        return;
    *place = (struct resolver_socket){{fd, place->watch.events, on_resolver_socket}, dial};
    watch_set(&place->watch, (reads ? EPOLLIN : 0) | (writes ? EPOLLOUT : 0));
}

static void find_addresses(struct dial *dial, const char *host) {
    ares_getaddrinfo(
        dial->channel, host, NULL,
        &(struct ares_addrinfo_hints){.ai_flags = ARES_AI_NOSORT, .ai_socktype = SOCK_STREAM},
        on_resolved, dial);
}

/* The host's resolver knows internal names too, which show by where they lead. */
static void on_records(void *userdata, int status, int timeouts, unsigned char *answer, int size) {
    struct dial *dial = userdata;
    AUTO_FREE char *target = NULL;
    dial->is_missing = status == ARES_ENOTFOUND;
    if (status == ARES_SUCCESS)
        dial->records = equal(json_get_string(dial->request, "records"), "srv")
                            ? records_read_srv(answer, size, &target)
                            : records_read_txt(answer, size);
    else if (status == ARES_ENODATA || dial->is_missing)
        dial->records = json_array();
    if (json_array_size(dial->records) > 0 && json_get_bool(dial->request, "must_be_public"))
        find_addresses(dial, target ?: json_get_string(dial->request, "host"));
    else
        on_resolved(dial, status, 0, NULL);
}

/* A channel for each name gives each query a port of its own. No search domain is tried, or a name
 * that is allowed could stand for an internal one. Sorting would send probes. */
static void resolve(struct dial *dial, const char *host) {
    struct ares_options options = {.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
                                   .timeout = RESOLVER_TIMEOUT_MS,
                                   .tries = RESOLVER_TRIES,
                                   .sock_state_cb = on_socket_state,
                                   .sock_state_cb_data = dial};
    int status = ares_init_options(&dial->channel, &options,
                                   ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
                                       ARES_OPT_DOMAINS | ARES_OPT_SOCK_STATE_CB);
    const char *records = json_get_string(dial->request, "records");
    if (status != ARES_SUCCESS)
        on_resolved(dial, status, 0, NULL);
    else if (records)
        ares_query(dial->channel, host, ns_c_in, equal(records, "srv") ? ns_t_srv : ns_t_txt,
                   on_records, dial);
    else
        find_addresses(dial, host);
}

static void finish(struct dial *dial, json_t *reply, int socket) {
    dial->callback(dial->request, reply, socket);
    if (dial->channel)
        ares_destroy(dial->channel);
    json_decref(dial->request);
    json_decref(dial->records);
    buffer_free(&dial->answer);
    list_remove(&dial->link);
    free(dial);
}

static void on_attempt(struct watch *watch, uint32_t events) {
    struct dial *dial = CONTAINER_OF(watch, struct dial, attempt);
    getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &dial->error, &(socklen_t){sizeof dial->error});
    watch_set(watch, 0);
    dial->deadline = 0;
}

static void attempt(struct dial *dial) {
    struct sockaddr_storage storage;
    socklen_t size = address_for_socket(&dial->addresses[dial->tried++],
                                        json_get_integer(dial->request, "port"), &storage);
    dial->attempt.fd = socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool is_under_way = dial->attempt.fd >= 0 &&
                        (connect(dial->attempt.fd, (struct sockaddr *)&storage, size) == 0 ||
                         errno == EINPROGRESS) &&
                        watch_set(&dial->attempt, EPOLLOUT) == 0;
    dial->error = is_under_way ? ETIMEDOUT : errno;
    dial->deadline = is_under_way
                         ? monotonic_now() + (dial->tried < dial->count ? ATTEMPT_PATIENCE
                                                                        : LAST_ATTEMPT_PATIENCE)
                         : 0;
}

static json_t *refusal_of(const struct dial *dial) {
    if (dial->count > 0)
        return json_pack("{s:s, s:s}", "reason", "unreachable", "cause", strerror(dial->error));
    return json_pack("{s:s, s:s*}", "reason", dial->has_blocked ? "blocked-address" : "unresolved",
                     "cause", dial->unresolved);
}

static void on_answer(struct watch *watch, uint32_t events) {
}

/* Returns 1 once the socket leads to the destination, and zero while it has to wait. */
static int open_tunnel(struct dial *dial, uint64_t now, struct failure *failure) {
    const char *destination = json_get_string(dial->request, "tunnel_to");
    if (!destination)
        return 1;
    if (!dial->has_asked) {
        dial->has_asked = true;
        dial->deadline = now + PROXY_PATIENCE;
        dial->attempt.ready = on_answer;
        watch_set(&dial->attempt, EPOLLIN);
        return proxy_ask(dial->attempt.fd, destination, failure);
    }
    return proxy_read_answer(dial->attempt.fd, &dial->answer, failure)
               ?: now >= dial->deadline ? fail(failure, -ETIMEDOUT, "the proxy is silent")
                                        : 0;
}

static uint64_t hand_over(struct dial *dial, uint64_t now) {
    struct failure failure;
    int result = open_tunnel(dial, now, &failure);
    if (result == 0)
        return dial->deadline;
    watch_set(&dial->attempt, 0);
    int socket = take_fd(&dial->attempt.fd);
    if (result < 0)
        close_fd(&socket);
    finish(dial,
           result < 0 ? json_pack("{s:s, s:s}", "reason", "unreachable", "cause", failure.text)
                      : json_pack("{s:s}", "address",
                                  address_format(&dial->addresses[dial->tried - 1]).text),
           socket);
    return UINT64_MAX;
}

/* Returns when it next has something to do. */
static uint64_t advance(struct dial *dial, uint64_t now) {
    struct timeval wait;
    if (!dial->is_resolved)
        ares_process_fd(dial->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    if (!dial->is_resolved)
        return ares_timeout(dial->channel, NULL, &wait) ? now + wait.tv_sec * SECOND + wait.tv_usec
                                                        : now + SECOND;

    if (json_object_get(dial->request, "records")) {
        dial->count = 0;
        finish(
            dial,
            dial->records && !dial->has_blocked
                ? json_pack("{s:O, s:b}", "records", dial->records, "is_missing", dial->is_missing)
                : refusal_of(dial),
            -1);
        return UINT64_MAX;
    }
    if (dial->tried > 0 && dial->error == 0)
        return hand_over(dial, now);
    while (now >= dial->deadline) {
        watch_close(&dial->attempt);
        if (dial->tried == dial->count) {
            finish(dial, refusal_of(dial), -1);
            return UINT64_MAX;
        }
        attempt(dial);
    }
    return dial->deadline;
}

uint64_t dials_advance(void) {
    uint64_t now = monotonic_now(), next = UINT64_MAX;
    LIST_FOR_EACH (struct dial, dial, &dials, link) {
        uint64_t due = advance(dial, now);
        next = MIN(next, due);
    }
    return next;
}

void dial_begin(json_t *request, dial_callback *callback) {
    struct dial *dial = NEW(struct dial);
    *dial = (struct dial){.request = json_incref(request),
                          .callback = callback,
                          .attempt = {.fd = -1, .ready = on_attempt}};
    list_append(&dials, &dial->link);

    const json_t *exempt = json_object_get(request, "addresses");
    const char *host = json_get_string(request, "host") ?: "";
    struct address address;
    for (size_t i = 0; i < json_array_size(exempt) && dial->count < ADDRESSES_MAX; i++)
        if (address_parse(json_string_value(json_array_get(exempt, i)) ?: "", &address))
            consider(dial, &address, true);
    dial->is_resolved = exempt || address_parse(host, &address);
    if (!dial->is_resolved)
        resolve(dial, host);
    else if (!exempt)
        consider(dial, &address, false);
}
