/* Giving a running session a new gateway, after its own has died. */
#pragma once

struct session;

/* Takes its turn. A paused session goes to the store, and gets one as it resumes. */
void network_repair(struct session *session);
