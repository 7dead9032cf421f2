/* mayfly-broker: calls the operator's services for guests, with credentials that they never see.
 *
 * The core hands it each guest's connection, with a socket on which to ask for that call's grant. A
 * child serves the call, and so learns only of the scopes that its own session has. */
#include "lib/curl/forking.h"
#include "lib/egress/confine.h"
#include "mayfly/egress_protocol.h"
#include "services/broker/call.h"

static void serve(const struct message_fds *sockets) {
    confine(curl_calls);
    if (sockets->count == 2)
        call_serve(sockets->fds[0], sockets->fds[1]);
}

int main(void) {
    return serve_by_forking("mayfly-broker", BROKER_CALL_TIMEOUT_S, serve);
}
