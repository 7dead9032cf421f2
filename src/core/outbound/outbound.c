#include "core/outbound/outbound.h"

#include <sys/socket.h>

#include "core/sandbox/channel.h"
#include "core/sandbox/slots.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/packet.h"
#include "lib/rpc.h"
#include "mayfly/outbound_protocol.h"

#define PATIENCE ((OUTBOUND_TIMEOUT_S + 1) * SECOND)

static struct channel *service;
static json_t *own_roots;

static void on_service_lost(void *unused) {
    log_error("mayfly-outbound has gone. Until the next start, no provider, vault, webhook or "
              "collector is called");
    channel_close(&service);
}

void outbound_start(void) {
    static const struct channel_handler handler = {NULL, on_service_lost};
    service = channel_open(service_take_socket(SERVICE_OUTBOUND), &handler, NULL);
}

void outbound_trust(json_t *roots) {
    json_decref(own_roots);
    own_roots = json_incref(roots);
}

/* Returns the socket on which the answer will come. */
static int hand_over(json_t *job, int *connection) {
    int ends[2];
    if (!service)
        return -EPIPE;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    json_object_set(job, "roots", own_roots);
    int result = rpc_send(ours, json_incref(job), NULL);
    if (result < 0)
        return result;
    size_t count = *connection < 0 ? 1 : 2;
    channel_send(service, json_object(),
                 &(struct message_fds){{take_fd(&theirs), take_fd(connection)}, count});
    return take_fd(&ours);
}

int outbound_run(json_t *job, int given, json_t **ret_answer, struct failure *failure) {
    AUTO_CLOSE int connection = given, socket = hand_over(job, &connection);
    AUTO_JSON json_t *answer = NULL;
    json_decref(job);
    int result = socket < 0 ? socket
                 : task_await_readable_for(socket, PATIENCE)
                     ? packet_receive(socket, PACKET_BYTES_MAX, &answer, NULL)
                     : -ETIMEDOUT;
    if (ret_answer)
        *ret_answer = json_incref(answer);
    if (result < 0) {
        fail_because(failure, result, "mayfly-outbound gives no answer");
        return failure->error = -ENOLINK;
    }
    const char *cause = json_get_string(answer, "failure");
    return cause ? fail(failure, json_get_bool(answer, "is_refusal") ? -ENODATA : -ENOLINK, "%s",
                        cause)
                 : 0;
}
