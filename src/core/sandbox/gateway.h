/* Giving a running sandbox its gateway, which then lives and dies with it. Both return the
 * connection to it, or a negative errno. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "lib/task.h"

WAITS int gateway_start(struct sandbox *sandbox, struct failure *failure);
/* To one that outlived the last daemon. */
int gateway_connect(const struct sandbox *sandbox);
