/* The HTTP server: libmicrohttpd, driven from the event loop. */
#pragma once

#include "api/request.h"

/* Called once a request's headers are in. `path` is as it was sent, without the query. */
typedef void request_dispatcher(struct request *request, const char *path);

int server_start(int listener, unsigned max_connections, request_dispatcher *dispatch,
                 struct failure *failure);
