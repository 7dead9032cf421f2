#include "core/sandbox/gateway.h"

#include <sys/socket.h>

#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/slots.h"
#include "lib/cleanup.h"

#define GATEWAY_SOCKET "gateway.sock"
#define TROUBLE "cannot build the session's network"

int gateway_connect(const struct sandbox *sandbox) {
    return folder_connect(sandbox->id, GATEWAY_SOCKET, SOCK_SEQPACKET);
}

/* A gateway leaves if its first connection closes before it has been configured. The socket's file
 * is made here, not on a worker, so that the folder's removal cannot overtake it. */
int gateway_start(struct sandbox *sandbox, struct failure *failure) {
    unlink(folder_path(sandbox->id, GATEWAY_SOCKET).text);
    AUTO_CLOSE int listener = folder_listen(sandbox->id, GATEWAY_SOCKET, SOCK_SEQPACKET),
                   socket = listener < 0 ? listener : gateway_connect(sandbox), tap = -1;
    if (socket < 0)
        return fail_because(failure, socket, TROUBLE);
    const struct launcher_request request = {LAUNCHER_SPAWN_GATEWAY, sandbox->slot};
    if (launcher_ask_and_wait(&request, take_fd(&listener), &tap, TROUBLE, failure) < 0)
        return failure->error;
    if (sandbox->is_dead)
        return fail_because(failure, -ESHUTDOWN, TROUBLE);
    if (tap >= 0 && control_ask(sandbox, (struct vmm_request){.operation = VMM_ATTACH_TAP},
                                &(struct message_fds){{tap}, 1}, failure) < 0)
        return failure->error;
    return take_fd(&socket);
}
