/* The socket between a watcher and the requests that fetch its changes. */
#pragma once

#include "guest-agent/files/transfers.h"

/* Both return a socket, or -1. */
int watcher_listen(const char *id);
int watcher_accept(int listener, bool *ret_stops);

/* The changes that the request's "watcher" has kept. It ends if the request "stops" it. */
transfer transfer_kept_changes;
