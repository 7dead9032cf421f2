/* A service that has a process for each call, so that no call learns of another's credentials. */
#pragma once

#include "lib/message.h"

/* For `confine`. */
extern const int curl_calls[];

/* For each packet from the core, a child runs `serve` with the packet's sockets, which block. It
 * returns once the core has gone. */
int serve_by_forking(const char *name, unsigned timeout_s,
                     void (*serve)(const struct message_fds *sockets));
