/* All that the core talks to but its clients. Each does the least that lets a session start, and
 * leaves the rest to the input. */
#pragma once

#include "support.h"

enum peer_kind {
    PEER_AGENT,
    PEER_KEEPER,
    PEER_GATEWAY,
    PEER_BROKER_CALL,
    PEER_IMPORTER,
};

/* Takes the launcher's end of its socket. */
void peers_start(int launcher);
/* Returns whether any did something. */
bool peers_serve(void);

/* The newest of that kind, or -1. */
int peer_socket(enum peer_kind kind);
void peer_hang_up(enum peer_kind kind);
/* Makes the newest the oldest. */
void peer_rotate(enum peer_kind kind);
void peers_hang_up_agents(void);

/* The agents' ready answers: to what starts a session, and to the transfer of a workspace. */
extern bool peers_answer_agents_calls;
extern struct input peers_workspace;
/* Of the last exec that an agent was asked for. */
extern char peers_exec_id[64];
