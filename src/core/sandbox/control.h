/* The core's connection to a VMM or a keeper. Its closing is how the core learns of a death. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "lib/message.h"
#include "lib/task.h"

#define CONTROL_SOCKET "control.sock"

int control_connect(struct sandbox *sandbox);
void control_release(struct sandbox *sandbox);
/* Tells its owner, and fails its agent's calls. */
void sandbox_died(struct sandbox *sandbox, const char *why);
/* Gives it up for dead, with this as the cause that a request reports. */
void control_fail(struct sandbox *sandbox, const struct failure *failure);

/* One request at a time. It fails if the VMM dies, or takes longer than a start may. `files` may be
 * NULL. */
WAITS int control_ask(struct sandbox *sandbox, struct vmm_request request,
                      const struct message_fds *files, struct failure *failure);
