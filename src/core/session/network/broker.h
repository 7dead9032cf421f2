/* The core's side of the broker. It waits at the agent for a caller, hands that connection to the
 * broker, and then checks, audits and grants the call. It reads nothing of the guest's HTTP. */
#pragma once

struct session;

void broker_start(void);
/* Does nothing for a session without scopes, or one that waits already. */
void broker_listen(struct session *session);
/* Ends the calls that may no longer go on; or for a session that has ended, everything. */
void broker_review(struct session *session);
