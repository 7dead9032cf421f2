/* Serving the core. Each of its connections has a thread. */
#pragma once

#include <jansson.h>

#include "lib/failure.h"

int service_share_counters(int fd, struct failure *failure);
/* Takes the reference. With a failure, it sends that instead. */
void service_reply(int socket, json_t *reply, const struct failure *failure);
/* Returns when the core has gone. */
void service_run(int socket);
