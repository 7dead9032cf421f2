/* The HTTP server: libmicrohttpd, driven from the event loop. */
#pragma once

#include "core/http/server/request.h"

struct request_handlers {
    /* Once a request's headers are in. `path` is as it was sent, without the query. */
    void (*begin)(struct request *request, const char *path);
    /* Once it is over. `status` is zero if it had no reply. */
    void (*end)(struct request *request, unsigned status, bool is_whole);
};

/* It speaks TLS if a certificate has been adopted. */
int server_start(int listener, unsigned max_connections, const struct request_handlers *handlers,
                 struct failure *failure);
