/* Giving a running sandbox its gateway, which then lives and dies with it. */
#pragma once

#include "core/sandbox/sandbox.h"

/* The callee takes `socket`, the connection to the gateway; it is -1 with a failure. */
typedef void gateway_callback(void *userdata, int socket, const struct failure *failure);

/* One at a time. The sandbox may be destroyed meanwhile. May call back at once. */
void gateway_start(struct sandbox *sandbox, gateway_callback *callback, void *userdata);
/* To one that outlived the last daemon. Returns the socket, or a negative errno. */
int gateway_connect(const struct sandbox *sandbox);
