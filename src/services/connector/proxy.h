/* Asking an HTTP proxy for a tunnel. A gateway gets the socket only once that is open, so it can
 * ask the proxy for nothing else. */
#pragma once

#include "lib/buffer.h"
#include "lib/failure.h"

/* On a socket that has just connected. `destination` is HOST:PORT. */
int proxy_ask(int socket, const char *destination, struct failure *failure);
/* Returns 1 once the tunnel is open, and zero to be called again. Reads nothing past the answer. */
int proxy_read_answer(int socket, struct buffer *answer, struct failure *failure);
