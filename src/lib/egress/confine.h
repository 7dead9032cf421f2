/* seccomp for the programs that face the network. */
#pragma once

/* Allows what the C library and OpenSSL need in order to compute, and `calls`, which ends with -1.
 * Opening a file, unless it is among them, fails. Anything else kills the process, as does a
 * failure here. Sending never connects a socket. */
void confine(const int *calls);
/* Before that: whatever `calls` has, making or connecting a socket will fail. */
void refuse_new_connections(void);
