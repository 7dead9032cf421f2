/* mayfly-outbound: reads for the core what other servers send, so that the process with the keys
 * never has to: sign-in tokens, and the answers of identity providers, the vault, webhooks and the
 * collector of traces. Each job has a process of its own. */
#include "lib/curl/forking.h"
#include "lib/egress/confine.h"
#include "lib/packet.h"
#include "lib/rpc.h"
#include "lib/text.h"
#include "mayfly/outbound_protocol.h"
#include "services/outbound/jobs.h"

/* Only jobs whose servers the operator has chosen may connect. */
static const struct {
    const char *name;
    job_runner *run;
    bool connects;
} jobs[] = {
    {"verify", verify_token},
    {"webhooks", post_webhooks},
    {"discover", discover_provider, true},
    {"redeem", redeem_code, true},
    {"vault", read_vault, true},
    {"traces", post_traces, true},
};

static void serve(const struct message_fds *sockets) {
    struct job_order order = {NULL, json_object(), sockets->count > 1 ? sockets->fds[1] : -1};
    struct failure failure;
    size_t i = 0;
    if (rpc_receive(sockets->fds[0], &order.job, NULL) < 0)
        return;
    while (!equal(jobs[i].name, json_get_string(order.job, "op")))
        if (++i == ARRAY_SIZE(jobs))
            return;
    if (!jobs[i].connects)
        refuse_new_connections();
    confine(curl_calls);
    if (jobs[i].run(&order, &failure) < 0)
        json_object_update_new(order.answer, json_pack("{s:o, s:b}", "failure",
                                                       json_repaired_string(failure.text),
                                                       "is_refusal", failure.error == -ENODATA));
    packet_send(sockets->fds[0], order.answer);
}

int main(void) {
    return serve_by_forking("mayfly-outbound", OUTBOUND_TIMEOUT_S, serve);
}
