#include "core/sandbox/gateway.h"

#include <sys/socket.h>

#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/slots.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

#define GATEWAY_SOCKET "gateway.sock"

struct start {
    struct sandbox *sandbox;
    int socket;
    gateway_callback *callback;
    void *userdata;
};

int gateway_connect(const struct sandbox *sandbox) {
    return folder_connect(sandbox->id, GATEWAY_SOCKET, SOCK_SEQPACKET);
}

/* A gateway leaves if its first connection closes before it has been configured. */
static void finish(void *userdata, const struct failure *failure) {
    AUTO_FREE struct start *start = userdata;
    if (failure)
        close_fd(&start->socket);
    start->callback(start->userdata, start->socket, failure);
}

static void fail_start(struct start *start, int error) {
    struct failure failure;
    fail_because(&failure, error, "cannot build the session's network");
    finish(start, &failure);
}

/* The launcher answers this before it frees the slot, so the sandbox still exists. */
static void on_spawned(void *userdata, int error, int given) {
    struct start *start = userdata;
    AUTO_CLOSE int tap = given;
    const struct vmm_request request = {.version = VMM_PROTOCOL_VERSION,
                                        .operation = VMM_ATTACH_TAP};
    if (error < 0 || start->sandbox->is_dead)
        fail_start(start, error ?: -ESHUTDOWN);
    else if (tap >= 0)
        control_ask(start->sandbox, &request, &(struct message_fds){{tap}, 1}, finish, start);
    else
        finish(start, NULL);
}

/* The socket's file is made here, not on a worker, so that the folder's removal cannot overtake it.
 */
void gateway_start(struct sandbox *sandbox, gateway_callback *callback, void *userdata) {
    struct start *start = NEW(struct start);
    unlink(folder_path(sandbox->id, GATEWAY_SOCKET).text);
    AUTO_CLOSE int listener = folder_listen(sandbox->id, GATEWAY_SOCKET, SOCK_SEQPACKET);
    *start = (struct start){sandbox, listener < 0 ? listener : gateway_connect(sandbox), callback,
                            userdata};
    if (start->socket < 0)
        fail_start(start, start->socket);
    else
        launcher_ask(&(struct launcher_request){LAUNCHER_SPAWN_GATEWAY, sandbox->slot},
                     take_fd(&listener), on_spawned, start);
}
