/* HAProxy's runtime API: one command for each connection. */
#pragma once

#include "lib/buffer.h"
#include "lib/failure.h"

/* Gives the reply, to free; or NULL. This blocks. */
char *haproxy_ask(const char *socket_path, struct failure *failure, const char *format, ...)
    PRINTF_LIKE(3, 4);
