/* gVisor has no OOM killer, and dies whole if the host's kills any part of it. So the keeper
 * watches what the jail uses, and past the session's size it has the agent kill a process. The
 * host's limit is a little higher, and the core raises it meanwhile if it can. */
#pragma once

#include <stdbool.h>

#include "mayfly/vmm_protocol.h"

void memory_watch_start(const struct vmm_request *request);
void memory_watch_note_kill(void);
/* A checkpoint takes memory too, for which no process of the guest's is to die. */
void memory_watch_excuse(bool is_excused);
