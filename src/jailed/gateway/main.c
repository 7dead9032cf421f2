/* mayfly-gateway: the only way out of one session.
 *
 * The launcher starts it in the session's network namespace, with the sockets to which all of the
 * guest's TCP and DNS is led. It can make no socket, and connect none: each upstream connection
 * comes from the core, which has checked and audited it. */
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>

#include "jailed/gateway/authority.h"
#include "jailed/gateway/connection.h"
#include "jailed/gateway/core.h"
#include "jailed/gateway/listener.h"
#include "jailed/gateway/names.h"
#include "jailed/gateway/resolver.h"
#include "jailed/gateway/secrets.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/egress/confine.h"
#include "lib/text.h"
#include "mayfly/egress_protocol.h"

static const int calls[] = {
    SCMP_SYS(epoll_wait),
    SCMP_SYS(epoll_ctl), /* its loop */
    SCMP_SYS(accept4),   /* the guest's connections, and the core's */
    SCMP_SYS(shutdown),  /* passing on the end of one direction */
    SCMP_SYS(splice),
    SCMP_SYS(pipe2),
    SCMP_SYS(fcntl),   /* tunnels, and the size of their pipes */
    SCMP_SYS(pread64), /* the roots of trust */
    SCMP_SYS(sysinfo), /* qsort asks how much memory there is */
    -1,
};

static bool is_configured;

static json_t *configure(const json_t *order) {
    is_configured = true;
    authority_seed(json_get_string(order, "authority"));
    meters_limit(json_object_get(order, "limits"));
    meters_report_all();
    connections_close_within(json_object_get(order, "blocked"));
    bool gives_certificate = json_get_bool(order, "wants_certificate") || authority_exists();
    secrets_keep_only(json_object_get(order, "secrets"));
    return json_pack("{s:i, s:s*}", "protocol", GATEWAY_PROTOCOL_VERSION, "certificate",
                     gives_certificate ? authority_certificate() : NULL);
}

static json_t *on_order(const json_t *order, int given) {
    AUTO_CLOSE int fd = given;
    const char *name = json_get_string(order, "op");
    if (equal(name, "configure")) {
        authority_trust(take_fd(&fd));
        return configure(order);
    }
    if (equal(name, "secret"))
        secrets_put(order);
    else if (equal(name, "name"))
        names_restore(json_get_string(order, "host"), json_get_integer(order, "address"));
    else if (equal(name, "report_names"))
        names_report_all();
    else if (equal(name, "close"))
        connections_close(json_get_string(order, "host"), json_get_integer(order, "port"));
    else if (equal(name, "limit") || equal(name, "finish"))
        meters_limit(json_object_get(order, "limits"));
    if (equal(name, "finish"))
        meters_report_all();
    return json_object_get(order, "id") ? json_object() : NULL;
}

/* One whose link was never joined to its guest is of no use to the next core. */
static void on_core_lost(void) {
    if (!is_configured)
        _exit(EXIT_FAILURE);
}

int main(void) {
    static const struct core_handlers handlers = {on_order, on_core_lost};
    prctl(PR_SET_NAME, "mayfly-gateway");
    prctl(PR_SET_DUMPABLE, 0);
    signal(SIGPIPE, SIG_IGN);
    json_setup();
    if (poller_init() < 0)
        return EXIT_FAILURE;
    confine(calls);
    core_listen(GATEWAY_CONTROL_FD, &handlers);
    resolver_start(GATEWAY_DNS_FD);
    connections_listen(GATEWAY_TCP_FD);

    for (;;) {
        uint64_t next_for_connections = connections_advance();
        uint64_t next_for_meters = meters_report(false);
        poller_wait(milliseconds_until(MIN(next_for_connections, next_for_meters)));
        poller_dispatch();
    }
}
