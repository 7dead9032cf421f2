/* seccomp for the programs that face the network. */
#pragma once

/* Allows what the C library and OpenSSL need in order to compute, and `calls`, which ends with -1.
 * Opening a file, unless it is among them, fails. Anything else kills the process, as does a
 * failure here. Sending never connects a socket. */
void confine(const int *calls);
/* From here on there is no new socket, and connect succeeds without doing anything. So libcurl can
 * be given one that is connected, even in 7.88, which ignores CURL_SOCKOPT_ALREADY_CONNECTED. */
void refuse_new_connections(void);
