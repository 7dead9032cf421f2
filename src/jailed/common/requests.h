/* The jailed end of the control socket. A new connection replaces the old, which is how the next
 * daemon adopts a sandbox. */
#pragma once

#include "lib/message.h"
#include "mayfly/vmm_protocol.h"

/* Each request that `serve` returns from is reported as done. It starts the poller. */
void requests_listen(void (*serve)(const struct vmm_request *request,
                                   const struct message_fds *files));

/* Waits for one event of the control socket and serves it, while the poller's others wait. */
void requests_serve_alone(void);
