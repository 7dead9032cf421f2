/* gVisor has no OOM killer, so the agent is one when the keeper says that memory is short. */
#pragma once

/* Kills the largest of the commands' processes, and returns once it has let go of its memory. */
void oom_kill(void);
