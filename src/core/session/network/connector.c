#include "core/session/network/connector.h"

#include "core/sandbox/slots.h"
#include "core/session/network/blocklist.h"
#include "core/session/network/decision.h"
#include "core/session/network/firewall.h"
#include "core/session/network/settings.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/packet.h"
#include "lib/rules.h"

/* Longer than the connector takes to give up by itself. */
#define PATIENCE (40 * SECOND)

struct dialling {
    struct future done;
    int socket;
};

static struct channel *connector;

static void on_connector_lost(void *unused) {
    log_error("the connector has gone. No session gets a new connection until the next start");
    channel_close(&connector);
}

void connector_start(void) {
    static const struct channel_handler handler = {NULL, on_connector_lost, PACKET_BYTES_MAX,
                                                   .takes_sockets = true};
    connector = channel_open(service_take_socket(SERVICE_CONNECTOR), &handler, NULL);
}

bool connector_is_up(void) {
    return connector != NULL;
}

void connector_ask(json_t *request, reply_callback *callback, void *userdata) {
    json_object_set(request, "blocked", blocklist_ranges());
    channel_ask(connector, request, NULL, PATIENCE, callback, userdata);
}

int connector_check(const struct tenant *tenant, const char *host, unsigned port,
                    struct failure *failure) {
    const struct objection *objection = decide_for_all(host, port);
    if (objection)
        return fail(failure, -EPERM, "%s:%u is refused: %s", host, port, objection->why);
    return host_rules_match(egress_files()->exempt, host, port) &&
                   !tenant_names_host(tenant, host, port)
               ? fail(failure, -EPERM,
                      "%s:%u is internal, so network.allow of the tenant %s must name it", host,
                      port, tenant->name)
               : 0;
}

static void on_dialled(void *userdata, json_t *reply, int socket) {
    struct dialling *dialling = userdata;
    dialling->socket = socket;
    future_set_json(&dialling->done, reply, NULL);
}

int connector_dial(const struct tenant *tenant, const char *host, unsigned port,
                   struct failure *failure) {
    struct future firewall = {0};
    firewall_require(future_set, &firewall);
    if (future_take(&firewall, NULL, failure) < 0 ||
        connector_check(tenant, host, port, failure) < 0)
        return failure->error;
    AUTO_JSON json_t *reply = NULL;
    struct dialling dialling = {.socket = -1};
    bool is_exempt = host_rules_match(egress_files()->exempt, host, port);
    if (connector) {
        connector_ask(json_pack("{s:s, s:i, s:o*}", "host", host, "port", port, "addresses",
                                is_exempt ? firewall_addresses_of(host) : NULL),
                      on_dialled, &dialling);
        future_take(&dialling.done, &reply, IGNORED);
    }
    if (dialling.socket >= 0)
        return dialling.socket;
    const struct objection *objection = objection_named(json_get_string(reply, "reason"));
    const char *cause = json_get_string(reply, "cause");
    return fail(failure, -ENOLINK, "%s:%u is not reached: %s%s%s", host, port,
                (objection && objection->why ? objection : objection_named("unwalled"))->why,
                cause ? ": " : "", cause ?: "");
}
