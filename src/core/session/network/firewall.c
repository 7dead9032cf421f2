#include "core/session/network/firewall.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "core/sandbox/slots.h"
#include "core/session/network/settings.h"
#include "lib/address.h"
#include "lib/allocate.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/rules.h"
#include "mayfly/guest_link.h"

#define RESOLVERS_MAX 3
#define ADDRESSES_PER_HOST 4

struct waiter {
    struct link link;
    void (*callback)(void *userdata, const struct failure *failure);
    void *userdata;
};

struct building {
    json_t *rules, *addresses;
    struct launcher_request request;
    size_t hole_count;
};

static struct link waiters = LIST_INITIALIZER(waiters);
static struct timer timer;
static json_t *addresses; /* by internal host; NULL while no firewall stands */
static bool is_building, is_stale;

json_t *firewall_addresses_of(const char *host) {
    return json_incref(json_object_get(addresses, host)) ?: json_array();
}

static void add_hole(struct building *building, const char *text, unsigned port,
                     unsigned protocol) {
    struct address address;
    if (building->hole_count == FIREWALL_HOLES_MAX || !address_parse(text, &address))
        return;
    struct firewall_hole *hole = &building->request.holes[building->hole_count++];
    *hole = (struct firewall_hole){.port = port, .protocol = protocol};
    memcpy(hole->address, &address, sizeof address);
}

static void add_resolvers(struct building *building) {
    AUTO_BUFFER struct buffer text = {0};
    read_file("/etc/resolv.conf", 64 * KIB, &text);
    /* As resolvers take a file that names none. */
    if (!strstr(text.data, "nameserver"))
        buffer_printf(&text, "\nnameserver 127.0.0.1");
    for (char *rest = text.data, *line;
         building->hole_count < 2 * RESOLVERS_MAX && (line = strsep(&rest, "\n"));) {
        char address[INET6_ADDRSTRLEN];
        if (sscanf(line, " nameserver %45[0-9a-fA-F:.]", address) != 1)
            continue;
        add_hole(building, address, DNS_PORT, IPPROTO_UDP);
        add_hole(building, address, DNS_PORT, IPPROTO_TCP);
    }
}

/* If it does not resolve for now, it keeps the addresses that it had. */
static void resolve(json_t *known, const char *host) {
    struct addrinfo *found;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return;
    json_t *list = json_array();
    struct address address;
    for (const struct addrinfo *each = found; each && json_array_size(list) < ADDRESSES_PER_HOST;
         each = each->ai_next)
        if (address_of_socket(each->ai_addr, &address))
            json_array_append_new(list, json_string(address_format(&address).text));
    json_object_set_new(known, host, list);
    freeaddrinfo(found);
}

/* The core resolves these itself, so that the connector cannot choose its own holes. */
static int find_holes(void *userdata, struct failure *unused) {
    struct building *building = userdata;
    add_resolvers(building);
    for (size_t i = 0; i < json_array_size(building->rules); i++) {
        char host[HOST_CHARS_MAX + 1];
        unsigned port =
            host_rule_split(json_string_value(json_array_get(building->rules, i)), host);
        resolve(building->addresses, host);
        const json_t *list = json_object_get(building->addresses, host);
        for (size_t j = 0; j < json_array_size(list); j++) {
            add_hole(building, json_string_value(json_array_get(list, j)), port ?: HTTPS_PORT,
                     IPPROTO_TCP);
            if (!port)
                add_hole(building, json_string_value(json_array_get(list, j)), HTTP_PORT,
                         IPPROTO_TCP);
        }
    }
    return 0;
}

static void build_soon(struct timer *unused);

WAITS static void build(void *unused) {
    AUTO_JSON json_t *rules = json_deep_copy(egress_files()->internal),
                     *found = json_deep_copy(addresses) ?: json_object();
    struct building building = {rules, found, {LAUNCHER_BUILD_FIREWALL}};
    struct failure failure;
    is_building = true;
    is_stale = false;
    task_offload(submit_long_job, find_holes, &building, IGNORED);
    int result = launcher_ask_and_wait(
        &building.request, -1, NULL,
        "this needs nf_tables and nft_fib_inet; cannot build the host's firewall", &failure);
    if (result < 0)
        log_error("%s", failure.text);
    if (building.hole_count == FIREWALL_HOLES_MAX)
        log_warning("[egress] exempt: these hosts have more addresses than the firewall has holes");
    json_decref(addresses);
    addresses = result < 0 ? NULL : json_incref(found);
    is_building = false;
    timer_start(&timer, is_stale ? 0 : MINUTE, build_soon);

    struct link ready = LIST_INITIALIZER(ready);
    list_move_all(&ready, &waiters);
    LIST_FOR_EACH (struct waiter, waiter, &ready, link) {
        waiter->callback(waiter->userdata, result < 0 ? &failure : NULL);
        free(waiter);
    }
}

static void build_soon(struct timer *unused) {
    if (!is_building)
        task_start(build, NULL);
}

void firewall_require(void (*callback)(void *userdata, const struct failure *failure),
                      void *userdata) {
    if (addresses) {
        callback(userdata, NULL);
        return;
    }
    struct waiter *waiter = NEW(struct waiter);
    *waiter = (struct waiter){.callback = callback, .userdata = userdata};
    list_append(&waiters, &waiter->link);
    build_soon(NULL);
}

void firewall_review(void) {
    is_stale = true;
    if (addresses)
        build_soon(NULL);
}
