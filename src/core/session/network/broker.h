/* The core's side of the broker. It waits at the agent for a caller, hands that connection to the
 * broker, and then checks, audits and grants the call. It reads nothing of the guest's HTTP. */
#pragma once

#include "lib/list.h"
#include "lib/loop.h"

struct session;

struct broker_desk {
    struct agent_call *waiting;
    struct timer timer;
    struct link calls;
    unsigned call_count;
};

void broker_start(void);
/* Does nothing for a session without scopes, or one that waits already. */
void broker_listen(struct session *session);
/* Ends the calls that may no longer go on; or for a session that has ended, everything. */
void broker_review(struct session *session);
