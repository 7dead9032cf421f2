/* Operations on a guest's agent, with no daemon in between. A failure ends the program. */
#pragma once

#include "lib/frame.h"

/* Returns a new connection to the agent. */
typedef int agent_dialer(void);

/* Each takes the reference to `request`. The first sends `input_bytes` of zeros and their end,
 * unless that is negative, and returns how many bytes of data came back. */
uint64_t guest_ask(agent_dialer *dial, json_t *request, int64_t input_bytes);
/* As root, unless the request names a user. It must succeed. */
void guest_run(agent_dialer *dial, json_t *request);
void guest_run_true(agent_dialer *dial);
/* Runs the execs in a JSON array, and makes the guest ready for a snapshot. */
void guest_warm_up(agent_dialer *dial, const char *text);
json_t *guest_repair_request(void);
void guest_repair(agent_dialer *dial);
